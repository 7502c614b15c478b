alias Total = f32;

fn merge(a: Total, b: Total) -> Total {
    return a + b;
}

// The variance has a pass of its own, since the mean of the squares would cancel against a large mean.
fn run(group: u32, thread: u32) {
    let seat = take_seat(group, thread);
    var average = 0.0;
    if IS_CENTRED {
        var sums = vec4f();
        for (var at = seat.first; at < seat.end; at += seat.step) {
            sums += input(seat.task, at);
        }
        average = combine(seat, sum_of_lanes(sums)) / f32(p.len);
    }
    var squares = vec4f();
    for (var at = seat.first; at < seat.end; at += seat.step) {
        let centred = input(seat.task, at) - average;
        squares = fma(centred, centred, squares);
    }
    let factor = 1.0 / sqrt(combine(seat, sum_of_lanes(squares)) / f32(p.len) + bitcast<f32>(p.epsilon));
    for (var at = seat.first; at < seat.end; at += seat.step) {
        let normal = (input(seat.task, at) - average) * factor;
        set_output(seat.task, at, fma(normal, scale(seat.task, at), bias(seat.task, at)));
    }
    if seat.first == 0u && seat.end > 0u {
        set_mean(seat.task, vec4f(average));
        set_inverse(seat.task, vec4f(factor));
    }
}
