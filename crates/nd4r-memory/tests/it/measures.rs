//! Reports, peaks and counts.

use std::{hint::black_box, thread};

use nd4r_memory::{Allocations, Buffer, CountingAllocator, MemoryChange, MemoryReport};

use crate::{MIB, alone};

/// Holds `len` resident bytes for as long as it takes to touch them.
fn spike(len: usize) {
    black_box(&mut Buffer::zeroed(len).unwrap()).fill(1);
}

#[test]
fn reports_order_by_resident_size_and_subtract() {
    let small = MemoryReport { resident: 1, virtual_size: usize::MAX, peak: Some(9) };
    let large = MemoryReport { resident: 2000, virtual_size: 0, peak: None };
    assert_eq!(small.max(large), large);
    assert_eq!(large - small, MemoryChange { resident: 1999, virtual_size: isize::MIN, peak: None });
    assert_eq!(large.to_string(), "2.0 kB resident, 0 B virtual");
}

#[test]
#[cfg(feature = "serde")]
fn a_report_is_plain_json() {
    let report = MemoryReport { resident: 1, virtual_size: 2, peak: Some(3) };
    let text = r#"{"resident":1,"virtual_size":2,"peak":3}"#;
    assert_eq!(serde_json::to_string(&report).unwrap(), text);
    assert_eq!(serde_json::from_str::<MemoryReport>(text).unwrap(), report);
}

#[test]
fn allocations_are_counted_for_a_thread_or_for_all() {
    alone(|| {
        let (inner, outer) = CountingAllocator::measure_thread(|| {
            drop(black_box(vec![0u8; 5000]));
            let mut grown = black_box(Vec::<u8>::with_capacity(100));
            CountingAllocator::measure_thread(|| black_box(&mut grown).reserve_exact(300)).unwrap().1
        })
        .unwrap();
        assert_eq!(inner, Allocations { count: 1, bytes: 300, peak: 200 });
        assert_eq!(outer, Allocations { count: 3, bytes: 5400, peak: 5000 });

        let elsewhere = || thread::spawn(|| spike(8 * MIB)).join().unwrap();
        let ((_, own), all) =
            CountingAllocator::measure(|| CountingAllocator::measure_thread(elsewhere).unwrap()).unwrap();
        assert!(own.bytes < MIB && all.bytes >= 8 * MIB && all.peak > 7 * MIB, "{own:?}, {all:?}");
    });
}

#[cfg(target_os = "linux")]
mod linux {
    use nd4r_memory::{Peak, available_bytes, measure_peak, peak_resident_bytes};

    use super::*;

    /// The kernel's count may lag by some pages for each core.
    #[track_caller]
    fn assert_rise(peak: Peak, expected: usize) {
        assert!(peak.rise().abs_diff(expected) < 2 * MIB, "{peak:?} for {expected}");
    }

    #[test]
    fn a_report_sees_memory_come_and_go() {
        alone(|| {
            let before = MemoryReport::capture().unwrap();
            let mut buffer = Buffer::zeroed(16 * MIB).unwrap();
            black_box(&mut buffer).fill(1);
            let during = MemoryReport::capture().unwrap();
            drop(buffer);
            let after = MemoryReport::capture().unwrap();
            assert!((during - before).resident > 14 << 20 && (after - during).resident < -14 << 20);
            assert!(during.virtual_size > during.resident && after.peak > Some(after.resident + 14 * MIB));
            assert!(available_bytes().unwrap() > 0);
        });
    }

    #[test]
    fn a_peak_is_seen_right_after_a_larger_one_which_is_not_forgotten() {
        alone(|| {
            spike(64 * MIB);
            let ((), peak) = measure_peak(|| spike(16 * MIB)).unwrap();
            assert_rise(peak, 16 * MIB);
            assert!(peak_resident_bytes().unwrap() > peak.before + 60 * MIB);
        });
    }

    #[test]
    fn an_inner_measurement_does_not_hide_the_peak_of_an_outer_one() {
        alone(|| {
            let (inner, outer) = measure_peak(|| {
                spike(32 * MIB);
                measure_peak(|| spike(8 * MIB)).unwrap().1
            })
            .unwrap();
            assert_rise(inner, 8 * MIB);
            assert_rise(outer, 32 * MIB);
        });
    }

    #[test]
    fn a_brief_spike_on_another_thread_is_seen() {
        alone(|| assert_rise(measure_peak(|| thread::spawn(|| spike(6 * MIB)).join()).unwrap().1, 6 * MIB));
    }
}
