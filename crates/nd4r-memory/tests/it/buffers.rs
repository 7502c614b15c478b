//! Buffers, their cache and the process's budget.

use std::{any::Any, rc::Rc};

use nd4r_memory::{
    ALIGNMENT, Buffer, CountingAllocator, Error, RecycledBox, SharedStorage, Storage, budget, trim,
};

use crate::{MIB, alone};

#[test]
fn buffers_are_aligned_and_of_the_asked_length() {
    alone(|| {
        for len in [0, 1, 63, 64, 65, 32 << 10, (32 << 10) + 1, 5 * MIB] {
            let (zeroed, recycled) = (Buffer::zeroed(len).unwrap(), Buffer::recycled(len).unwrap());
            assert_eq!(*zeroed, vec![0; len]);
            assert_eq!(recycled.len(), len);
            assert!([zeroed, recycled].iter().all(|buffer| buffer.as_ptr().addr().is_multiple_of(ALIGNMENT)));
        }
    });
}

#[test]
fn an_impossible_size_is_an_error() {
    alone(|| {
        for limit in [None, Some(usize::MAX)] {
            budget::set_limit(limit);
            for len in [1 << 60, isize::MAX as usize, usize::MAX] {
                assert!(Buffer::zeroed(len).is_err() && Buffer::recycled(len).is_err());
            }
        }
        assert_eq!(budget::used(), 0);
    });
}

#[test]
fn resizing_allocates_only_to_grow() {
    alone(|| {
        let mut buffer = Buffer::zeroed(1000).unwrap();
        let address = buffer.as_ptr();
        buffer.resize_for_overwrite(10).unwrap();
        assert_eq!((buffer.len(), buffer.capacity(), buffer.as_ptr()), (10, 1000, address));

        // The old block goes first, so the two never count together.
        budget::set_limit(Some(2000));
        buffer.resize_for_overwrite(2000).unwrap();
        assert!(buffer.resize_for_overwrite(2001).is_err());
        assert!(buffer.is_empty());
    });
}

#[test]
fn dropped_results_are_reused_unless_they_are_much_too_large() {
    alone(|| {
        for len in [100, MIB] {
            let address = Buffer::recycled(len).unwrap().as_ptr();
            let held = budget::used();
            assert_eq!(Buffer::recycled(len - 1).unwrap().as_ptr(), address);
            assert_eq!(budget::used(), held);
        }
        assert_eq!(Buffer::recycled(MIB / 2).unwrap().capacity(), MIB / 2);
    });
}

#[test]
fn the_cache_is_bounded() {
    alone(|| {
        let kept = |count: usize, len: usize| {
            trim();
            drop((0..count).map(|_| Buffer::recycled(len).unwrap()).collect::<Vec<_>>());
            budget::used()
        };
        assert_eq!(kept(40, MIB), 16 * MIB);
        assert_eq!(kept(3, 50 * MIB), 100 * MIB);
        assert_eq!(kept(1, 129 * MIB), 0);
        assert_eq!(kept(100, 1024), 4 * 1024);
    });
}

#[test]
fn the_budget_refuses_and_then_refunds() {
    alone(|| {
        budget::set_limit(Some(3_000_000));
        let held = Buffer::zeroed(2_000_000).unwrap();
        let error = Buffer::zeroed(1_500_000).unwrap_err();
        assert_eq!(error, Error::OverBudget { needed: 1_500_000, used: 2_000_000, allowed: 3_000_000 });
        assert_eq!(
            error.to_string(),
            "out of memory: 1.5 MB more is needed, and 2.0 MB of the 3.0 MB allowed is in use"
        );
        assert!(budget::check(1_000_000).is_ok() && budget::check(1_000_001).is_err());
        drop(held);
        assert!(Buffer::zeroed(3_000_000).is_ok());
    });
}

#[test]
fn the_budget_empties_the_cache_before_it_refuses() {
    alone(|| {
        budget::set_limit(Some(4 * MIB));
        drop(Buffer::recycled(3 * MIB).unwrap());
        let _kept = Buffer::zeroed(2 * MIB).unwrap();
        assert_eq!(budget::used(), 2 * MIB);
    });
}

#[test]
fn threads_cannot_overdraw_the_budget_together() {
    alone(|| {
        budget::set_limit(Some(100 * 1000));
        let take_all = || std::iter::from_fn(|| Buffer::zeroed(1000).ok()).collect::<Vec<_>>();
        let taken = [(); 4].map(|()| std::thread::spawn(take_all)).map(|thread| thread.join().unwrap());
        assert_eq!(taken.iter().map(Vec::len).sum::<usize>(), 100);
    });
}

#[test]
fn a_vector_is_adopted_outside_the_budget() {
    alone(|| {
        let mut storage = Storage::Foreign(Box::new(vec![0u16; 2]));
        storage.bytes_mut().unwrap()[3] = 7;
        assert_eq!((storage.bytes(), budget::used()), (&[0, 0, 0, 7][..], 0));
    });
}

#[test]
fn recycled_zeros_are_zeros() {
    alone(|| {
        for len in [0, 100, MIB, 33 * MIB] {
            Buffer::recycled(len).unwrap().fill(7);
            assert_eq!(*Buffer::recycled_zeros(len).unwrap(), vec![0; len]);
        }
    });
}

#[test]
fn shared_storage_is_freed_by_its_last_owner_and_written_by_a_sole_one() {
    alone(|| {
        let mut first = SharedStorage::new(Buffer::zeroed(1000).unwrap().into());
        let mut second = first.clone();
        assert!(first.get_mut().is_none());
        drop(first);
        second.get_mut().unwrap().bytes_mut().unwrap()[9] = 1;
        assert_eq!((second.bytes()[9], budget::used()), (1, 1000));
        drop(second);
        assert_eq!(budget::used(), 0);
        assert_eq!(SharedStorage::new(Buffer::zeroed(2).unwrap().into()).bytes(), [0, 0]);
    });
}

#[test]
fn a_recycled_box_drops_its_value_and_keeps_its_allocation() {
    let shared = Rc::new(());
    let cycle = || {
        let small: RecycledBox<dyn Any> = RecycledBox::new(shared.clone(), |boxed| boxed as _);
        let large: RecycledBox<dyn Any> = RecycledBox::new([7u128; 9], |boxed| boxed as _);
        let empty: RecycledBox<dyn Any> = RecycledBox::new((), |boxed| boxed as _);
        assert!(small.is::<Rc<()>>() && large.downcast_ref() == Some(&[7u128; 9]) && empty.is::<()>());
    };
    cycle();
    assert_eq!(
        (CountingAllocator::measure_thread(cycle).unwrap().1.count, Rc::strong_count(&shared)),
        (0, 1)
    );
}
