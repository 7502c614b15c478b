// A team merges the terms of one task, or of one of its parts.
fn run(group: u32, thread: u32) {
    let part = group % p.parts;
    let seat = take_seat(group / p.parts, thread);
    let end = min(seat.end, (part + 1u) * p.share);
    var own = nothing();
    for (var at = part * p.share + seat.first; at < end; at += seat.step) {
        own = merge(own, term(seat.task, at));
    }
    let total = combine(seat, own);
    if seat.first == 0u && seat.end > 0u {
        conclude(seat.task, part, total);
    }
}
