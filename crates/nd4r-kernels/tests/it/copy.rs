//! Copies and masks against loops over positions.

use nd4r_indexing::{Interval, Layout, Picks, copy::Plan};
use nd4r_kernels::{
    Cpu, Isa, copy,
    gather::{self, Mask},
};

fn cpus() -> Vec<Cpu> {
    let serial = Isa::available().into_iter().map(|isa| Cpu::serial().with_isa(isa));
    serial.chain([Cpu::new(3).unwrap()]).collect()
}

fn noise(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at.wrapping_mul(2_654_435_761) >> 13) as u8).collect()
}

fn check_copy(cpus: &[Cpu], size: usize, from: &Layout, to: &Layout) {
    let (source, blank) = (noise(from.span().end * size), vec![7; to.span().end * size]);
    let mut expected = blank.clone();
    for (from, to) in from.offsets().zip(to.offsets()) {
        expected[to * size..][..size].copy_from_slice(&source[from * size..][..size]);
    }
    for cpu in cpus {
        let mut target = blank.clone();
        copy::run(cpu, &Plan::new(size, from, to), &source, &mut target);
        assert!(target == expected, "{from:?} to {to:?}, {size} bytes each, on {cpu:?}");
    }
}

#[test]
fn transposes_of_every_size_and_awkward_shape() {
    let cpus = cpus();
    for size in [1, 2, 4, 8, 16] {
        for (rows, columns) in [(2, 2), (2, 45), (3, 1031), (4, 33), (5, 7), (16, 16), (17, 31), (67, 130)] {
            let matrix = Layout::contiguous(&[2, rows, columns]).unwrap();
            let transposed = Layout::dense(matrix.shape(), &[0, 2, 1]).unwrap();
            let gapped =
                Layout::dense(&[2, rows + 1, columns], &[0, 2, 1]).unwrap().narrow(1, 1..rows + 1).unwrap();
            let mirrored = transposed.clone().slice(2, Interval::REVERSED).unwrap();
            for other in [transposed, gapped, mirrored] {
                check_copy(&cpus, size, &matrix, &other);
                check_copy(&cpus, size, &other, &matrix);
            }
        }
    }
}

#[test]
fn large_copies_are_shared_out_in_any_layout() {
    let (cpus, rows) = ([Cpu::new(3).unwrap()], Layout::contiguous(&[2, 131, 139]).unwrap());
    for other in [
        rows.clone(),
        rows.clone().slice(0, Interval::REVERSED).unwrap(),
        Layout::dense(rows.shape(), &[0, 2, 1]).unwrap(),
        Layout::dense(rows.shape(), &[1, 2, 0]).unwrap(),
        Layout::contiguous(&[2, 131, 278]).unwrap().slice(2, Interval { step: -2, ..Interval::ALL }).unwrap(),
    ] {
        for size in [4, 16] {
            check_copy(&cpus, size, &rows, &other);
            check_copy(&cpus, size, &other, &rows);
        }
    }
}

#[test]
fn masks_of_every_density_compress_and_list() {
    let (cpu, len) = (Cpu::new(3).unwrap(), 140_003);
    let (source, line) = (noise(2 * len), Layout::contiguous(&[len]).unwrap());
    for threshold in [0, 1, 128, 255, 256] {
        let flags: Vec<u8> =
            noise(len).into_iter().map(|draw| u8::from(u16::from(draw) < threshold)).collect();
        let picked: Vec<usize> = (0..len).filter(|&at| flags[at] != 0).collect();
        let mut tally = vec![0; Mask::tally_len(len)];
        let mask = Mask::new(&cpu, &flags, &mut tally);
        let (mut listed, mut kept) = (vec![0; mask.count()], vec![0; 2 * mask.count()]);
        mask.indices(&line, &mut listed);
        mask.compress(2, &source, &mut kept);
        assert!(listed.iter().map(|&at| at as usize).eq(picked.iter().copied()));
        assert!(kept.iter().eq(picked.iter().flat_map(|at| &source[2 * at..][..2])));
    }
}

#[test]
fn gathers_too_large_for_the_caches() {
    let (row, count) = (5003, 2600);
    let (source, indices) = (noise(7 * row), Vec::from_iter((0..count as i64).map(|at| at * at % 7)));
    let picks =
        Picks::along(&Layout::contiguous(&[7, row]).unwrap(), 0, &Layout::contiguous(&[count]).unwrap())
            .unwrap();
    let (cpu, mut table, mut target) = (Cpu::new(3).unwrap(), vec![0; count], vec![0; count * row]);
    gather::resolve(&cpu, &picks, &[&indices], &mut table).unwrap();
    gather::gather(&cpu, 1, &source, &picks, &table, &mut target);
    assert!(target.chunks(row).eq(indices.iter().map(|&at| &source[at as usize * row..][..row])));
}
