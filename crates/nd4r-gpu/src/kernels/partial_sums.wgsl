// Adds up what the workgroups of a product have summed over their shares of the depth, in a fixed order.
fn run(group: u32, thread: u32) {
    let at = (group * THREADS + thread) * LANES;
    if at >= p.count {
        return;
    }
    let column = at % p.columns;
    let row = at / p.columns % p.rows;
    let batch = at / p.columns / p.rows;
    var sums = vec4f();
    for (var split = 0u; split < p.splits; split++) {
        sums += partial_sums(batch * p.splits + split, row, column);
    }
    finish(batch, row, column, sums);
}
