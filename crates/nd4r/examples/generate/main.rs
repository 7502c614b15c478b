//! Continues a prompt with a model of the GPT-2 family, taking the likeliest token at each step.
//!
//! `cargo run --release --example generate -- FOLDER PROMPT [TOKENS]`
//!
//! The folder holds `model.onnx`, exported with its key/value cache, and the tokenizer's `merges.txt`.
//! `docs/transformers.md` says how to get them.

mod tokenizer;

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
    time::Instant,
};

use nd4r::{
    Carried, RunOptions, Runner,
    example::{Example, Outcome},
    prelude::*,
};

use self::tokenizer::Tokenizer;

/// The positions that GPT-2 has embeddings for.
const CONTEXT: usize = 1024;

struct Generate {
    runner: Runner,
    tokenizer: Tokenizer,
    prompt: Vec<i64>,
    most: usize,
}

impl Example for Generate {
    fn set_up(arguments: &[OsString]) -> Outcome<Self> {
        let ([folder, prompt] | [folder, prompt, _]) = arguments else {
            return Err("usage: generate FOLDER PROMPT [TOKENS]".into());
        };
        let most = arguments.get(2).map_or(Some(40), |most| most.to_str()?.parse().ok());
        let most: usize = most.ok_or("TOKENS must be a whole number")?;
        let merges = Path::new(folder).join("merges.txt");
        let tokenizer =
            fs::read_to_string(&merges).map_err(Into::into).and_then(|text| Tokenizer::new(&text));
        let tokenizer = tokenizer.map_err(|error| format!("{}: {error}", merges.display()))?;
        let prompt = tokenizer.encode(prompt.to_str().ok_or("the prompt must be UTF-8")?);
        if !(1..CONTEXT).contains(&prompt.len()) {
            return Err(format!(
                "the prompt must have 1 to {} tokens, but has {}",
                CONTEXT - 1,
                prompt.len()
            )
            .into());
        }
        let runner = nd4r::load_program(Path::new(folder).join("model.onnx"))?.runner();
        Ok(Self { runner, tokenizer, most: most.min(CONTEXT - prompt.len()), prompt })
    }

    fn run(&mut self) -> Outcome {
        let (mut cache, mut out) = (Carried::empty_cache(self.runner.program(), 1)?, io::stdout());
        let (mut tokens, mut seen, mut times) = (self.prompt.clone(), 0, Vec::new());
        tokens.iter().try_for_each(|&token| out.write_all(self.tokenizer.text(token).unwrap_or_default()))?;
        for _ in 0..self.most {
            out.flush()?;
            let start = Instant::now();
            let next = self.next_token(&mut cache, &tokens, seen)?;
            times.push(start.elapsed().as_secs_f64() * 1e3);
            // The one token without any text ends a document.
            let Some(text) = self.tokenizer.text(next) else { break };
            out.write_all(text)?;
            seen = tokens.len();
            tokens.push(next);
        }
        writeln!(out)?;
        if let [first, later @ ..] = &mut times[..]
            && !later.is_empty()
        {
            later.sort_by(f64::total_cmp);
            let (count, median) = (self.prompt.len(), later[later.len() / 2]);
            eprintln!("{first:.0} ms for the prompt's {count} tokens, then {median:.2} ms a token");
        }
        Ok(())
    }
}

impl Generate {
    /// What follows `tokens`, of which the cache has the first `seen`.
    fn next_token(&mut self, cache: &mut Carried, tokens: &[i64], seen: usize) -> Outcome<i64> {
        let row = |values: Vec<i64>| Array::from_slice(&values, &[1, values.len()]);
        let offered = [
            ("input_ids", row(tokens[seen..].to_vec())?),
            ("position_ids", row((seen as i64..tokens.len() as i64).collect())?),
            ("attention_mask", row(vec![1; tokens.len()])?),
        ];
        let program = self.runner.program().clone();
        let wanted =
            offered.iter().filter(|(name, _)| program.inputs().iter().any(|port| port.name == *name));
        let outputs = self.runner.run_carrying(
            cache,
            wanted.map(|(name, array)| (name, array)),
            RunOptions::default(),
        )?;
        let logits =
            outputs.get("logits").and_then(|it| it.arrays().first()).ok_or("the model gives no logits")?;
        Ok(logits.get("0, -1")?.argmax(-1)?.item()?)
    }
}

fn main() -> ExitCode {
    Generate::main()
}
