// A workgroup of 16 × 16 threads sums a tile of the result over its share of the depth, 16 at a step. Each thread
// holds HIGH rows of WIDE vectors. They interleave with those of other threads, so that neighbours touch
// neighbouring memory. The next step's operands are loaded into registers while the present ones are multiplied.

const LEFT_LOADS = (HIGH + 3u) / 4u;

// By row, in vectors along the depth.
var<workgroup> left_tile: array<vec4f, 64u * HIGH>;
// By depth, in vectors along the columns.
var<workgroup> right_tile: array<vec4f, 256u * WIDE>;

var<private> places: array<vec4u, LEFT_LOADS>;
var<private> next_left: array<vec4f, LEFT_LOADS>;
var<private> next_right: array<vec4f, WIDE>;

// Beyond the end of the depth both sides are zero.
fn load(batch: u32, first_column: u32, start: u32, end: u32, thread: u32) {
    for (var turn = 0u; turn < LEFT_LOADS; turn++) {
        var vector = vec4f();
        for (var lane = 0u; lane < 4u; lane += LEFT_LANES) {
            let depth = start + thread % 4u * 4u + lane;
            if depth < end && thread < 64u * HIGH {
                let loaded = left(batch, places[turn], depth);
                if LEFT_LANES == 4u { vector = loaded; } else { vector[lane] = loaded.x; }
            }
        }
        next_left[turn] = vector;
    }
    for (var turn = 0u; turn < WIDE; turn++) {
        var vector = vec4f();
        for (var lane = 0u; lane < 4u; lane += RIGHT_LANES) {
            let column = first_column + turn * 64u + lane;
            if start + thread / 16u < end && column < p.columns {
                let loaded = right(batch, start + thread / 16u, column);
                if RIGHT_LANES == 4u { vector = loaded; } else { vector[lane] = loaded.x; }
            }
        }
        next_right[turn] = vector;
    }
}

fn run(group: u32, thread: u32) {
    let x = thread % 16u;
    let y = thread / 16u;
    let first_column = group % p.column_tiles * 64u * WIDE + x * 4u;
    let first_row = group / p.column_tiles % p.row_tiles * 16u * HIGH;
    let part = group / p.column_tiles / p.row_tiles;
    let batch = part / p.splits;
    let start = part % p.splits * p.share;
    let end = min(start + p.share, p.depth);
    for (var turn = 0u; turn < LEFT_LOADS; turn++) {
        places[turn] = place(min(first_row + turn * 64u + thread / 4u, p.rows - 1u));
    }

    // Each turn multiplies the step before `next`, and then replaces that in the tiles.
    var sums: array<vec4f, HIGH * WIDE>;
    for (var next = start; next < end + 16u; next += 16u) {
        load(batch, first_column, next, end, thread);
        let quads = select((min(next, end) + 19u - next) / 4u, 0u, next == start);
        for (var quad = 0u; quad < quads; quad++) {
            var columns: array<mat4x4f, WIDE>;
            for (var j = 0u; j < WIDE; j++) {
                let at = j * THREADS + quad * 64u + x;
                columns[j] = mat4x4f(right_tile[at], right_tile[at + 16u], right_tile[at + 32u], right_tile[at + 48u]);
            }
            for (var i = 0u; i < HIGH; i++) {
                let a = left_tile[(i * 16u + y) * 4u + quad];
                for (var j = 0u; j < WIDE; j++) {
                    let b = columns[j];
                    let sum = fma(vec4f(a.y), b[1], fma(vec4f(a.x), b[0], sums[i * WIDE + j]));
                    sums[i * WIDE + j] = fma(vec4f(a.w), b[3], fma(vec4f(a.z), b[2], sum));
                }
            }
        }
        workgroupBarrier();
        for (var turn = 0u; turn < LEFT_LOADS; turn++) {
            if thread < 64u * HIGH {
                left_tile[turn * THREADS + thread] = next_left[turn];
            }
        }
        for (var turn = 0u; turn < WIDE; turn++) {
            right_tile[turn * THREADS + thread] = next_right[turn];
        }
        workgroupBarrier();
    }

    // One copy of the epilogue serves all the sums, which move up for it so that they can stay in registers.
    for (var held = 0u; first_row + held / WIDE * 16u + y < min(first_row + 16u * HIGH, p.rows); held++) {
        let vector = sums[0];
        let first = first_column + held % WIDE * 64u;
        for (var column = first; column < min(first + 4u, p.columns); column += LANES) {
            let sum = select(vec4f(vector[column % 4u]), vector, LANES == 4u);
            finish(part, first_row + held / WIDE * 16u + y, column, sum);
        }
        for (var later = 1u; later < HIGH * WIDE; later++) {
            sums[later - 1u] = sums[later];
        }
    }
}
