// A position is an image and its depth, height and width. One before the start wraps, and so is beyond the end.

// Where a window has its first tap.
fn place(number: u32) -> vec4u {
    let row = number / p.output_x;
    let plane = row / p.output_y;
    let at = vec3u(select(0u, plane % p.output_z, IS_DEEP), row % p.output_y, number % p.output_x);
    let origin = at * vec3u(p.stride_z, p.stride_y, p.stride_x) - vec3u(p.before_z, p.before_y, p.before_x);
    return vec4u(select(plane, plane / p.output_z, IS_DEEP), origin);
}

fn moved(origin: vec4u, tap: vec3u) -> vec4u {
    return origin + vec4u(0u, tap * vec3u(p.dilation_z, p.dilation_y, p.dilation_x));
}

fn is_inside(at: vec4u) -> bool {
    return all(at.yzw < vec3u(p.input_z, p.input_y, p.input_x));
}

fn pixel(group: u32, at: vec4u, channel: u32, padding: f32) -> vec4f {
    if is_inside(at) {
        return image(group, at.x, at.y, at.z, at.w, channel);
    }
    return vec4f(padding);
}
