//! Workspaces.

use nd4r_memory::{ALIGNMENT, Budget, Buffer, CountingAllocator, Workspace, budget};

use crate::{MIB, alone};

fn allocations(work: impl FnOnce()) -> usize {
    CountingAllocator::measure_thread(work).unwrap().1.count
}

fn hold(lens: &[usize]) {
    if let [len, rest @ ..] = lens {
        let buffer = Buffer::recycled(*len).unwrap();
        assert!(buffer.len() == *len && buffer.as_ptr().addr().is_multiple_of(ALIGNMENT));
        hold(rest);
    }
}

#[test]
fn a_workspace_spills_then_learns_then_shrinks() {
    alone(|| {
        let mut workspace = Workspace::new();
        let cycle = |workspace: &Workspace, lens: &[usize]| allocations(|| workspace.scope(|| hold(lens)));
        assert!(cycle(&workspace, &[1, 0, 65, 2 * MIB]) > 0);
        assert_eq!((workspace.capacity(), budget::used()), (2 * MIB + 192, 2 * MIB + 192));
        assert_eq!(cycle(&workspace, &[1, 0, 65, 2 * MIB]), 0);
        assert_eq!(cycle(&workspace, &[MIB, MIB / 2]), 0);
        workspace.shrink();
        assert_eq!(budget::used(), 3 * MIB / 2);
        assert_eq!(cycle(&workspace, &[MIB, MIB / 2]), 0);
    });
}

#[test]
fn scopes_of_two_workspaces_nest() {
    alone(|| {
        let (outer, inner) = (Workspace::new(), Workspace::with_capacity(64).unwrap());
        outer.scope(|| {
            let _first = Buffer::recycled(640).unwrap();
            inner.scope(|| hold(&[6400, 64]));
            hold(&[128]);
        });
        assert_eq!((outer.capacity(), inner.capacity()), (768, 6464));
    });
}

#[test]
fn buffers_that_outlive_their_scope_keep_their_bytes() {
    alone(|| {
        let (workspace, mut kept, mut seed) = (Workspace::new(), Vec::<(u8, Buffer)>::new(), 1u64);
        let mut below = |end: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % end
        };
        for mark in (1..=255).cycle().take(3000) {
            let mut buffer = workspace.scope(|| Buffer::recycled_zeros(below(1000))).unwrap();
            assert!(buffer.iter().all(|&byte| byte == 0));
            buffer.fill(mark);
            kept.push((mark, buffer));
            while kept.len() > below(60) {
                let (mark, buffer) = kept.swap_remove(below(kept.len()));
                assert!(buffer.iter().all(|&byte| byte == mark));
            }
        }
        assert!(workspace.capacity() < 100_000, "{workspace:?}");
        drop(workspace);
        assert!(kept.iter().all(|(mark, buffer)| buffer.iter().all(|byte| byte == mark)));
    });
}

#[test]
fn results_that_pile_up_keep_a_bounded_multiple_of_their_size() {
    alone(|| {
        let workspace = Workspace::new();
        let kept: Vec<_> = (0..2000).map(|_| workspace.scope(|| Buffer::recycled(1024)).unwrap()).collect();
        assert!(budget::used() < 3 * 1024 * kept.len());
    });
}

#[test]
fn a_workspace_and_its_spills_obey_the_budget() {
    alone(|| {
        let (workspace, budget) = (Workspace::new(), Budget::new(1024));
        assert!(budget.enter(|| Workspace::with_capacity(1025)).is_err());
        budget.enter(|| {
            workspace.scope(|| {
                let _held = Buffer::recycled(1000).unwrap();
                assert!([1, 1 << 60, usize::MAX].iter().all(|&len| Buffer::recycled(len).is_err()));
            })
        });
        assert_eq!((workspace.capacity(), budget.used(), budget.peak()), (1024, 1024, 1024));
    });
}
