// A 64-bit bound of a span, clamped to the keys.
fn bound(low: u32, high: u32) -> u32 {
    return select(select(min(low, p.len), p.len, high != 0u), 0u, i32(high) < 0);
}

fn in_span(row: u32, at: u32) -> vec4<bool> {
    if !HAS_SPANS {
        return vec4(true);
    }
    let keys = at + vec4u(0u, 1u, 2u, 3u) * u32(LANES == 4u);
    let start = bound(span_start(row, 0u).x, span_start(row, 1u).x);
    return (keys >= vec4u(start)) & (keys < vec4u(bound(span_end(row, 0u).x, span_end(row, 1u).x)));
}

fn score(row: u32, at: u32) -> vec4f {
    return select(vec4f(-infinity()), input(row, at) * bitcast<f32>(p.scale) + bias(row, at), in_span(row, at));
}

fn sees(row: u32, at: u32) -> bool {
    let is_open = bitcast<vec4u>(bias(row, at)) != vec4u(0xff800000u);
    return any(in_span(row, at) & (is_open | vec4(!BIAS_HIDES)));
}
