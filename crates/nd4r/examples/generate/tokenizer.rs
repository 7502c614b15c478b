//! GPT-2's byte-pair encoding. Its vocabulary follows from its merges: the bytes, and then a token for each merge.

use std::collections::HashMap;

use nd4r::example::Outcome;

pub struct Tokenizer {
    texts: Vec<Vec<u8>>,
    tokens: HashMap<Vec<u8>, i64>,
    /// The token that each pair becomes. The lower it is, the earlier it is merged.
    merges: HashMap<[i64; 2], i64>,
}

impl Tokenizer {
    /// Reads the text of `merges.txt`.
    pub fn new(merges: &str) -> Outcome<Self> {
        // The file writes the bytes that do not print as the characters from U+0100 on.
        let (shown, hidden): (Vec<u8>, Vec<u8>) =
            (0..=255).partition(|byte| matches!(byte, 33..=126 | 161..=172 | 174..));
        let signs = shown.iter().map(|&byte| char::from(byte)).chain('\u{100}'..);
        let bytes: HashMap<char, u8> = signs.zip(shown.iter().chain(&hidden).copied()).collect();
        let mut tokenizer = Self { texts: Vec::new(), tokens: HashMap::new(), merges: HashMap::new() };
        shown.iter().chain(&hidden).for_each(|&byte| _ = tokenizer.add(vec![byte]));
        for (number, line) in (1..).zip(merges.lines()).filter(|(_, line)| !line.starts_with("#version")) {
            let token = |signs: &str| {
                let text: Option<Vec<u8>> = signs.chars().map(|sign| bytes.get(&sign).copied()).collect();
                tokenizer.tokens.get(&text?).copied()
            };
            let pair = line.split_once(' ').and_then(|(first, second)| Some([token(first)?, token(second)?]));
            let pair = pair.ok_or_else(|| format!("line {number} is not two earlier tokens"))?;
            let merged = tokenizer.add(pair.map(|token| &tokenizer.texts[token as usize][..]).concat());
            tokenizer.merges.insert(pair, merged);
        }
        Ok(tokenizer)
    }

    fn add(&mut self, text: Vec<u8>) -> i64 {
        let token = self.texts.len() as i64;
        self.tokens.insert(text.clone(), token);
        self.texts.push(text);
        token
    }

    pub fn encode(&self, mut text: &str) -> Vec<i64> {
        let mut all = Vec::new();
        while let Some((word, rest)) = text.split_at_checked(word_length(text)).filter(|_| !text.is_empty()) {
            let mut tokens: Vec<i64> = word.bytes().map(|byte| self.tokens[&[byte][..]]).collect();
            let merge = |(at, pair): (usize, &[i64])| Some((*self.merges.get(pair)?, at));
            while let Some((merged, at)) = tokens.windows(2).enumerate().filter_map(merge).min() {
                tokens.splice(at..at + 2, [merged]);
            }
            all.extend(tokens);
            text = rest;
        }
        all
    }

    /// The bytes of a token, which may end inside a character.
    pub fn text(&self, token: i64) -> Option<&[u8]> {
        self.texts.get(usize::try_from(token).ok()?).map(Vec::as_slice)
    }
}

/// The bytes of the first stretch that no merge may cross: a contraction, or a run of one kind of character with any
/// space before it. Unlike GPT-2's pattern, it counts as letters the vowel signs of scripts such as Devanagari.
fn word_length(text: &str) -> usize {
    if let Some(ending) =
        ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"].iter().find(|&&it| text.starts_with(it))
    {
        return ending.len();
    }
    let kind = |it: char| (it.is_whitespace(), it.is_numeric(), it.is_alphabetic() && !it.is_numeric());
    let body = text
        .strip_prefix(' ')
        .filter(|rest| rest.starts_with(|it: char| !it.is_whitespace()))
        .unwrap_or(text);
    let rest = body.trim_start_matches(|it| Some(kind(it)) == body.chars().next().map(kind));
    let word = &text[..text.len() - rest.len()];
    match word.char_indices().next_back() {
        // The last of several blanks goes with what follows.
        Some((last @ 1.., blank)) if blank.is_whitespace() && !rest.is_empty() => last,
        _ => word.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_merges_come_first_and_none_crosses_a_word() -> Outcome {
        let tokenizer = Tokenizer::new("#version: 0.2\nb c\na b\nĠ a\nc Ġ\nĠ Ġ\n' s\ns a\nc 1\n")?;
        let cases: [(&str, &[&str]); 4] = [
            ("abc ab", &["a", "bc", " ", "ab"]),
            ("c   a  ", &["c", "  ", " a", "  "]),
            ("c'sa c1", &["c", "'s", "a", " ", "c", "1"]),
            ("", &[]),
        ];
        for (text, pieces) in cases {
            let found = tokenizer.encode(text).into_iter().filter_map(|token| tokenizer.text(token));
            assert!(found.eq(pieces.iter().map(|piece| piece.as_bytes())), "{text:?}");
        }
        assert_eq!(tokenizer.encode("! \n"), [0, 220, 198]);
        assert_eq!(
            Tokenizer::new("a b\nab cd").err().unwrap().to_string(),
            "line 2 is not two earlier tokens"
        );
        Ok(())
    }
}
