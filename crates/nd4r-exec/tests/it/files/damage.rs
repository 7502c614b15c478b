//! Files that were damaged by accident, and files whose checksums were made to fit.

use std::{ops::Range, time::Duration};

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{FileCause, Options, Program, ProgramFile, RunOptions};
use nd4r_graph::{Builder, Graph, MAX_NESTING, Value};
use nd4r_memory::Budget;
use nd4r_ops::Registry;

use super::{answer, file_of, layers, sample, serial};
use crate::support::{SCALAR, Test};

/// Where the index lies, by the documented header.
pub fn index_of(bytes: &[u8]) -> Range<usize> {
    u64::from_le_bytes(bytes[16..24].try_into().unwrap()) as usize..bytes.len()
}

/// Makes the checksums of the index and the header fit again.
pub fn seal(bytes: &mut [u8]) {
    let index = crc32fast::hash(&bytes[index_of(bytes)]);
    bytes[12..16].copy_from_slice(&index.to_le_bytes());
    let header = crc32fast::hash(&bytes[..60]);
    bytes[60..64].copy_from_slice(&header.to_le_bytes());
}

/// Whatever the program has become, running it ends without a panic.
fn survive(program: &Program) {
    let (inputs, _) = sample::case();
    let options = RunOptions { timeout: Some(Duration::from_millis(20)), ..RunOptions::default() };
    let _ = program.runner().run_in_order(&inputs.each_ref().map(Into::into), options);
}

fn confined() -> Options {
    Options { budget: Budget::new(16 << 20), ..serial() }
}

#[test]
fn a_file_of_any_other_length_is_refused() -> Test {
    let mut bytes = file_of(sample::graph()?);
    for len in 0..bytes.len() {
        let cause = ProgramFile::from_bytes(&bytes[..len]).unwrap_err().cause;
        assert!(matches!(cause, FileCause::Truncated { found, .. } if found == len as u64), "{len}: {cause}");
    }
    bytes.push(0);
    assert!(matches!(ProgramFile::from_bytes(&bytes).unwrap_err().cause, FileCause::Damaged(_)));
    assert!(matches!(ProgramFile::from_bytes(b"\x93NUMPY").unwrap_err().cause, FileCause::Foreign));
    Ok(())
}

#[test]
fn a_flipped_bit_is_found_anywhere() -> Test {
    let (mut bytes, (inputs, expected)) = (file_of(sample::graph()?), sample::case());
    let summary = ProgramFile::from_bytes(&bytes)?.summary();
    let mut opened = 0;
    for at in 0..bytes.len() {
        bytes[at] ^= 1 << (at % 8);
        if let Ok(file) = ProgramFile::from_bytes(&bytes) {
            assert!(matches!(file.verify().unwrap_err().cause, FileCause::Damaged(_)), "byte {at}");
            assert!(file.load(serial()).map_or(true, |program| answer(&program, &inputs) == expected));
            opened += 1;
        }
        bytes[at] ^= 1 << (at % 8);
    }
    // Only constants and their padding escape the checks on opening.
    assert!(opened < summary.portable_bytes + summary.prepared_bytes + 8 * 64, "{opened} of {summary:?}");
    Ok(())
}

#[test]
fn large_weights_are_checked_on_request() -> Test {
    let mut bytes = file_of(layers(1, 300));
    let last = index_of(&bytes).start - 1;
    bytes[last] ^= 1;
    let refusal = ProgramFile::from_bytes(&bytes)?.verify().unwrap_err().to_string();
    assert!(refusal.starts_with("damaged") && refusal.contains("bytes of weights at byte"), "{refusal}");
    Ok(())
}

#[test]
fn a_forged_index_gets_an_error_or_a_program() -> Test {
    let (original, mut refused) = (file_of(sample::graph()?), 0);
    for at in (12..32).chain(index_of(&original)) {
        // In bincode, 253 announces eight bytes.
        for byte in [0, original[at].wrapping_add(1), 200, 253] {
            let mut bytes = original.clone();
            bytes[at] = byte;
            if index_of(&bytes).start <= bytes.len() {
                seal(&mut bytes);
            }
            let loaded = ProgramFile::from_bytes(&bytes).and_then(|file| {
                let _ = (file.summary(), file.verify(), file.graph());
                file.load(confined())
            });
            loaded.map_or_else(|_| refused += 1, |program| survive(&program));
        }
    }
    assert!(refused > 100);
    Ok(())
}

/// Numbers are what ties a graph together, and MessagePack keeps a small one in a byte.
#[test]
fn a_forged_graph_gets_an_error_or_a_program() -> Test {
    let (registry, mut accepted) = (Registry::standard(), 0);
    for graph in [sample::graph()?, Program::compile(sample::graph()?)?.graph().clone()] {
        let (original, constants) = graph.encode()?;
        for at in (0..original.len()).filter(|&at| !original[at].is_ascii_alphabetic()) {
            for byte in [original[at].wrapping_sub(1), original[at].wrapping_add(1), 0x7f] {
                let mut bytes = original.clone();
                bytes[at] = byte;
                let constants = constants.iter().copied().cloned().collect();
                if let Ok(graph) = Graph::decode(&bytes, constants, &registry) {
                    accepted += 1;
                    let _ =
                        (graph.to_string(), Program::compile_with(graph, confined()).map(|it| survive(&it)));
                }
            }
        }
    }
    assert!(accepted > 10);
    Ok(())
}

#[test]
fn a_graph_is_held_to_the_builders_rules() -> Test {
    // Value 0 is the condition, 1 is `x`, 2 and 3 are made in the branches, 4 is their result and 5 its negation.
    let builder = Builder::new();
    let (condition, x) = (builder.input("c", DType::Bool, SCALAR)?, builder.input("x", DType::F32, [1])?);
    let [y] = builder.branch(&condition, || Ok([x.exp()?]), || Ok([x.sin()?]))?;
    let original = builder.finish([("y", y.try_neg()?)])?.encode()?.0;
    for (field, from, to, words) in [
        (&b"inputs\x91"[..], 4, 2, "%2 is used where it is not defined"),
        (b"inputs\x91", 4, 5, "%5 is used where it is not defined"),
        (b"inputs\x91", 0, 1, "must be a condition"),
        (b"outputs\x91", 5, 4, "defined twice"),
        (b"outputs\x91", 5, 99, "does not exist"),
        (b"results\x91", 2, 0, "different types"),
        (b"If\x92\x00", 1, 0, "used twice"),
        (b"name\xa1", b'x', b'c', "two inputs are named"),
    ] {
        let (needle, mut bytes) = ([field, &[from]].concat(), original.clone());
        let start = bytes.windows(needle.len()).position(|window| window == needle).unwrap();
        bytes[start + field.len()] = to;
        let refusal = Graph::decode(&bytes, Vec::new(), &Registry::standard()).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    Ok(())
}

#[test]
fn the_deepest_nesting_opens() -> Test {
    fn nest(condition: &Value, x: &Value, depth: usize) -> nd4r_graph::Result<[Value; 1]> {
        let inner = || if depth == 1 { Ok([x.try_neg()?]) } else { nest(condition, x, depth - 1) };
        x.builder().branch(condition, inner, || Ok([x.clone()]))
    }
    let builder = Builder::new();
    let (condition, x) = (builder.input("c", DType::Bool, SCALAR)?, builder.input("x", DType::I32, [1])?);
    let [y] = nest(&condition, &x, MAX_NESTING)?;
    let program = super::through_a_file(&builder.finish([("y", y)])?, serial())?;
    assert_eq!(answer(&program, &[Array::scalar(true, DType::Bool)?, Array::from([5])]), [Array::from([-5])]);
    Ok(())
}
