// Folds the window of one place, for one vector of channels.
fn run(group: u32, thread: u32) {
    let number = (group * THREADS + thread) * LANES;
    if number >= p.count {
        return;
    }
    let channel = number % p.channels;
    let origin = place(number / p.channels);
    let identity = bitcast<f32>(p.identity);
    var folded = vec4f(identity);
    var tap = 0u;
    var counted = 0u;
    for (var z = 0u; z < select(1u, p.kernel_z, IS_DEEP); z++) {
        for (var y = 0u; y < p.kernel_y; y++) {
            for (var x = 0u; x < p.kernel_x; x++) {
                let at = moved(origin, vec3u(z, y, x));
                folded = fold(folded, pixel(0u, at, channel, identity), tap, channel);
                tap++;
                let padded = at.yzw + vec3u(p.before_z, p.before_y, p.before_x);
                counted += u32(select(is_inside(at), all(padded < vec3u(p.padded_z, p.padded_y, p.padded_x)), COUNTS_PADDING));
            }
        }
    }
    finish(0u, number / p.channels, channel, select(folded, folded / f32(counted), AVERAGES));
}
