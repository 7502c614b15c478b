struct Total {
    value: Element,
    at: u32,
}

const NOWHERE = 0xffffffffu;

fn nothing() -> Total {
    return Total(Element(), NOWHERE);
}

fn term(task: u32, at: u32) -> Total {
    return Total(input(task, at).x, at);
}

fn merge(a: Total, b: Total) -> Total {
    let wins_a_tie = (b.at > a.at) == LAST_WINS;
    let wins = beats(b.value, a.value) || (wins_a_tie && !beats(a.value, b.value));
    if a.at == NOWHERE || (b.at != NOWHERE && wins) {
        return b;
    }
    return a;
}

fn conclude(task: u32, part: u32, total: Total) {
    set_output(task, 0u, vec4u(total.at));
    set_output(task, 1u, vec4u());
}
