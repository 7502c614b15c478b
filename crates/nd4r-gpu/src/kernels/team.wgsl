// The members of a team are `p.gap` threads apart. All threads must reach each `combine`, so one that is beyond the
// last task goes along with no elements.

struct Seat {
    thread: u32,
    task: u32,
    member: u32,
    // The member's elements run from `first` up to `end`, in steps of `step`.
    first: u32,
    end: u32,
    step: u32,
}

var<workgroup> totals: array<Total, THREADS>;

fn take_seat(group: u32, thread: u32) -> Seat {
    let task = group * (THREADS / p.team) + select(thread % p.gap, thread / p.team, p.gap == 1u);
    let member = thread / p.gap % p.team;
    return Seat(thread, task, member, member * LANES, select(0u, p.len, task < p.tasks), p.team * LANES);
}

// Merges the members' totals as a tree, and gives each of them the result.
fn combine(seat: Seat, own: Total) -> Total {
    workgroupBarrier();
    totals[seat.thread] = own;
    for (var left = p.team / 2u; left > 0u; left /= 2u) {
        workgroupBarrier();
        if seat.member < left {
            totals[seat.thread] = merge(totals[seat.thread], totals[seat.thread + left * p.gap]);
        }
    }
    workgroupBarrier();
    return totals[seat.thread - seat.member * p.gap];
}

fn sum_of_lanes(x: vec4f) -> f32 {
    return select(x.x, (x.x + x.y) + (x.z + x.w), LANES == 4u);
}
