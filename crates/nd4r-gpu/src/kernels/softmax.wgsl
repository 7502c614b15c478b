// The largest score; whether any position is seen; the sum of the other scores' powers, in which a NaN survives; and
// how often the largest occurs. Its powers are kept apart so that a logarithm near zero has all its digits.
alias Total = vec4f;

fn merge(a: Total, b: Total) -> Total {
    return Total(max(a.xy, b.xy), a.zw + b.zw);
}

fn powers(x: vec4f) -> vec4f {
    return vec4f(exponential(x.x), exponential(x.y), exponential(x.z), exponential(x.w));
}

fn run(group: u32, thread: u32) {
    let seat = take_seat(group, thread);
    var own = Total(-infinity(), 0.0, 0.0, 0.0);
    for (var at = seat.first; at < seat.end; at += seat.step) {
        let x = score(seat.task, at);
        own = merge(own, Total(max(max(x.x, x.y), max(x.z, x.w)), f32(sees(seat.task, at)), 0.0, 0.0));
    }
    let largest = combine(seat, own).x;
    for (var at = seat.first; at < seat.end; at += seat.step) {
        let shifted = score(seat.task, at) - largest;
        let is_largest = bitcast<vec4u>(shifted) << vec4u(1u) == vec4u();
        own.z += sum_of_lanes(select(powers(shifted), vec4f(), is_largest));
        own.w += sum_of_lanes(vec4f(is_largest));
    }
    let total = combine(seat, own);
    let is_blank = total.y == 0.0 || (ZERO_FOR_NAN && is_nan(total.z));
    for (var at = seat.first; at < seat.end; at += seat.step) {
        let shifted = score(seat.task, at) - largest;
        let y = select(powers(shifted) / (total.z + total.w), shifted - log_one_plus(total.z + settled(total.w - 1.0)), LOGARITHM);
        set_output(seat.task, at, select(y, vec4f(), is_blank));
    }
}
