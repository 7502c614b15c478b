@group(0) @binding(0) var<uniform> p: Parameters;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = id.y * ROW + id.x;
    if group < p.groups {
        run(group, thread);
    }
}
