fn run(group: u32, thread: u32) {
    let at = (group * THREADS + thread) * LANES;
    if at >= p.count {
        return;
    }
    let low = u32(indices(0u, at).x);
    let high = high_word(at);
    // A negative index is in range if adding the size carries into its high word, and clears that.
    let position = low + select(0u, p.size, high != 0u);
    if high + u32(position < low) == 0u && position < p.size {
        set_output(at, data(position, at));
    } else if atomicExchange(&faults_data[3], 1u) == 0u {
        atomicStore(&faults_data[0], p.ticket);
        atomicStore(&faults_data[1], low);
        atomicStore(&faults_data[2], high);
    }
}
