// The largest score, whether any position is seen, and the sum of the powers. A NaN need not survive in the first:
// it does in the last.
alias Total = vec3f;

fn merge(a: Total, b: Total) -> Total {
    return Total(max(a.xy, b.xy), a.z + b.z);
}

fn powers(x: vec4f) -> vec4f {
    return vec4f(exponential(x.x), exponential(x.y), exponential(x.z), exponential(x.w));
}

fn run(group: u32, thread: u32) {
    let seat = take_seat(group, thread);
    var own = Total(-infinity(), 0.0, 0.0);
    for (var at = seat.first; at < seat.end; at += seat.step) {
        let x = score(seat.task, at);
        own = merge(own, Total(max(max(x.x, x.y), max(x.z, x.w)), f32(sees(seat.task, at)), 0.0));
    }
    let largest = combine(seat, own).x;
    for (var at = seat.first; at < seat.end; at += seat.step) {
        own.z += sum_of_lanes(powers(score(seat.task, at) - largest));
    }
    let total = combine(seat, own);
    let is_blank = total.y == 0.0 || (ZERO_FOR_NAN && is_nan(total.z));
    for (var at = seat.first; at < seat.end; at += seat.step) {
        let shifted = score(seat.task, at) - largest;
        let y = select(powers(shifted) / total.z, shifted - natural_log(total.z), LOGARITHM);
        set_output(seat.task, at, select(y, vec4f(), is_blank));
    }
}
