//! Nested budgets.

use std::{iter, panic, thread};

use nd4r_memory::{Budget, Buffer, Error, budget, trim};

use crate::{MIB, alone};

#[test]
fn the_innermost_exceeded_limit_is_named_and_nothing_stays_charged() {
    alone(|| {
        budget::set_limit(Some(5000));
        let outer = Budget::new(3000);
        let (small, large) = (outer.child(1000), outer.child(9000));
        let _held = small.enter(|| Buffer::zeroed(700)).unwrap();
        let refusal = |budget: &Budget, len| budget.enter(|| Buffer::zeroed(len)).unwrap_err();
        assert_eq!(refusal(&small, 301), Error::OverBudget { needed: 301, used: 700, allowed: 1000 });
        assert_eq!(refusal(&large, 2301), Error::OverBudget { needed: 2301, used: 700, allowed: 3000 });
        let _outside = Buffer::zeroed(4000).unwrap();
        assert_eq!(refusal(&large, 301), Error::OverBudget { needed: 301, used: 4700, allowed: 5000 });
        assert_eq!(
            [&small, &large, &outer].map(|it| (it.used(), it.peak())),
            [(700, 700), (0, 0), (700, 700)]
        );
        assert_eq!(large.room(), 300);
        assert!(large.enter(|| budget::check(300).is_ok() && budget::check(301).is_err()));
    });
}

#[test]
fn the_current_budget_is_restored_even_by_a_panic() {
    alone(|| {
        let (outer, inner) = (Budget::new(1), Budget::new(1));
        outer.enter(|| {
            assert!(panic::catch_unwind(|| inner.enter(|| panic::resume_unwind(Box::new(())))).is_err());
            assert_eq!(Budget::current(), outer);
            assert_eq!(thread::spawn(Budget::current).join().unwrap(), Budget::process());
        });
        assert_eq!(Budget::current(), Budget::process());
        let child = outer.child(1);
        assert_eq!(child.enter(|| outer.confine(Budget::current)), child);
        assert_eq!(inner.enter(|| outer.confine(Budget::current)), outer);
    });
}

#[test]
fn a_buffer_refunds_its_own_budget_wherever_it_is_dropped() {
    alone(|| {
        let (maker, dropper) = (Budget::new(MIB), Budget::new(MIB));
        let made = maker.enter(|| [Buffer::zeroed(100).unwrap(), Buffer::recycled(128).unwrap()]);
        let reserved = maker.reserve(1000).unwrap();
        assert_eq!(maker.used(), 1228);
        thread::scope(|scope| _ = scope.spawn(|| dropper.enter(|| drop((made, reserved)))).join());
        assert_eq!((maker.used(), dropper.peak()), (0, 0));
    });
}

#[test]
fn a_cached_block_counts_until_another_budget_takes_it() {
    alone(|| {
        let (first, second, tiny) = (Budget::new(3 * MIB), Budget::new(3 * MIB), Budget::new(MIB));
        let address = first.enter(|| Buffer::recycled(2 * MIB)).unwrap().as_ptr();
        assert_eq!(first.used(), 2 * MIB);
        let taken = second.enter(|| Buffer::recycled(2 * MIB)).unwrap();
        assert_eq!((taken.as_ptr(), first.used(), second.used()), (address, 0, 2 * MIB));
        drop(taken);
        drop(second.enter(|| Buffer::recycled(3 * MIB)).unwrap());
        assert!(tiny.enter(|| Buffer::recycled(3 * MIB)).is_err());
        trim();
        assert_eq!((second.used(), tiny.peak(), budget::used()), (0, 0, 0));
    });
}

#[test]
fn children_cannot_overdraw_their_parent_together() {
    alone(|| {
        let parent = Budget::new(1000 * 100);
        let take_all =
            || parent.child(MIB).enter(|| iter::from_fn(|| Buffer::zeroed(100).ok()).collect::<Vec<_>>());
        let taken =
            thread::scope(|scope| [(); 8].map(|()| scope.spawn(take_all)).map(|it| it.join().unwrap()));
        assert_eq!((taken.iter().map(Vec::len).sum::<usize>(), parent.peak()), (1000, 1000 * 100));
    });
}
