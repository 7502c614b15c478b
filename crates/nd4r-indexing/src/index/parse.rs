//! Reads an index from Python's syntax.

use std::str::FromStr;

use super::{Index, Literal, NDIndex, Values};
use crate::{Error, Interval, MAX_RANK, Result};

/// The most bytes that the text of an index may have.
pub const MAX_INDEX_TEXT: usize = 1 << 20;

/// Leaves room for an array of the highest rank inside a few parentheses.
const MAX_NESTING: usize = MAX_RANK + 8;

/// Reads what stands between NumPy's brackets: integers, slices, `None` or `np.newaxis`, `...` or `Ellipsis`,
/// `True` and `False`, and nested lists or tuples of integers or booleans.
///
/// The text may have [`MAX_INDEX_TEXT`] bytes, and its brackets may nest 40 deep. Integers saturate at 64 bits.
impl FromStr for Index {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_INDEX_TEXT {
            return Err(syntax(MAX_INDEX_TEXT, "the end: an index may have 1 MiB of text"));
        }
        let mut parser = Parser { text, at: 0 };
        let (mut items, mut commas) = (vec![parser.item()?], 0);
        while parser.eat(",") {
            commas += 1;
            if !parser.rest().is_empty() {
                items.push(parser.item()?);
            }
        }
        if !parser.rest().is_empty() {
            return Err(syntax(parser.at, "a comma or the end"));
        }
        // Python cannot tell `x[(1, 2)]` from `x[1, 2]`.
        match &items[..] {
            [Term { value: Value::Tuple(items), .. }] if commas == 0 => {
                items.iter().map(Term::entry).collect()
            }
            items => items.iter().map(Term::entry).collect(),
        }
    }
}

/// A Python value and where its text starts.
struct Term {
    at: usize,
    value: Value,
}

enum Value {
    Int(i64),
    Bool(bool),
    None,
    Ellipsis,
    Slice(Option<Interval>),
    List(Vec<Term>),
    Tuple(Vec<Term>),
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    /// Skips white space first.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_ascii_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    /// A value or a slice.
    fn item(&mut self) -> Result<Term> {
        let (first, at) = (self.optional_term()?, self.at);
        if !self.eat(":") {
            return first.ok_or(syntax(at, "an index"));
        }
        let (start, end) = (bound(first)?, bound(self.optional_term()?)?);
        let step = if self.eat(":") { bound(self.optional_term()?)? } else { None };
        let interval = start.or(end).or(step).map(|_| Interval { start, end, step: step.unwrap_or(1) });
        Ok(Term { at, value: Value::Slice(interval) })
    }

    fn optional_term(&mut self) -> Result<Option<Term>> {
        let rest = self.rest();
        if rest.is_empty() || rest.starts_with([':', ',']) { Ok(None) } else { self.term(0).map(Some) }
    }

    fn term(&mut self, depth: usize) -> Result<Term> {
        let (mut signed, mut negative) = (false, false);
        while let Some(sign) = ["-", "+"].into_iter().find(|sign| self.eat(sign)) {
            (signed, negative) = (true, negative ^ (sign == "-"));
        }
        let at = self.at;
        let value = if depth > MAX_NESTING {
            return Err(syntax(at, "brackets that nest 40 deep at most"));
        } else if self.eat("[") {
            Value::List(self.sequence("]", "a comma or `]`", depth)?.0)
        } else if self.eat("(") {
            match self.sequence(")", "a comma or `)`", depth)? {
                (mut items, false) if items.len() == 1 => items.remove(0).value,
                (items, _) => Value::Tuple(items),
            }
        } else {
            return self.word(signed, negative).map(|value| Term { at, value });
        };
        match value {
            Value::Int(value) if negative => Ok(Term { at, value: Value::Int(value.saturating_neg()) }),
            Value::Int(_) => Ok(Term { at, value }),
            _ if signed => Err(syntax(at, "an integer after the sign")),
            _ => Ok(Term { at, value }),
        }
    }

    /// The terms up to `close`, and whether there was any comma.
    fn sequence(&mut self, close: &str, expected: &'static str, depth: usize) -> Result<(Vec<Term>, bool)> {
        let (mut items, mut commas) = (Vec::new(), 0);
        while !self.eat(close) {
            if items.len() > commas {
                return Err(syntax(self.at, expected));
            }
            items.push(self.term(depth + 1)?);
            commas += usize::from(self.eat(","));
        }
        Ok((items, commas > 0))
    }

    fn word(&mut self, signed: bool, negative: bool) -> Result<Value> {
        let rest = self.rest();
        let end = rest.find(|next: char| !next.is_ascii_alphanumeric() && !"_.".contains(next));
        let (word, at) = (&rest[..end.unwrap_or(rest.len())], self.at);
        self.at += word.len();
        if word.split('_').all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit())) {
            let digits = word.bytes().filter(u8::is_ascii_digit).map(|digit| i64::from(digit - b'0'));
            let append = |value: i64, digit: i64| {
                value.saturating_mul(10).saturating_add(if negative { -digit } else { digit })
            };
            return Ok(Value::Int(digits.fold(0, append)));
        }
        match word {
            _ if signed => Err(syntax(at, "an integer after the sign")),
            "True" | "False" => Ok(Value::Bool(word == "True")),
            "None" | "newaxis" | "np.newaxis" | "numpy.newaxis" => Ok(Value::None),
            "..." | "Ellipsis" => Ok(Value::Ellipsis),
            _ => Err(syntax(at, "an integer, a slice, a list, `True`, `False`, `None` or `...`")),
        }
    }
}

impl Term {
    fn entry(&self) -> Result<NDIndex> {
        Ok(match self.value {
            Value::Int(index) => NDIndex::Point(index),
            Value::None => NDIndex::NewAxis,
            Value::Ellipsis => NDIndex::Ellipsis,
            Value::Slice(interval) => interval.map_or(NDIndex::All, NDIndex::Interval),
            Value::Bool(_) | Value::List(_) | Value::Tuple(_) => NDIndex::Array(self.literal()?),
        })
    }

    /// As in NumPy, a list is a mask if it holds booleans and nothing else.
    fn literal(&self) -> Result<Literal> {
        let firsts = std::iter::successors(self.items(), |items| items.first()?.items());
        let (shape, mut values): (Vec<usize>, _) = (firsts.map(<[Self]>::len).collect(), Vec::new());
        if self.flatten(&shape, &mut values)? && !values.is_empty() {
            Literal::new(&shape, Values::Mask(values.into_iter().map(|flag| flag as u8).collect()))
        } else {
            Literal::new(&shape, Values::Integers(values))
        }
    }

    /// Says whether every element is a boolean.
    fn flatten(&self, shape: &[usize], values: &mut Vec<i64>) -> Result<bool> {
        match (shape, &self.value) {
            ([], &Value::Int(value)) => values.push(value),
            ([], &Value::Bool(flag)) => values.push(flag.into()),
            ([], _) => return Err(syntax(self.at, "an integer or a boolean")),
            ([len, inner @ ..], _) => {
                let items = self.items().filter(|items| items.len() == *len);
                let items = items.ok_or(syntax(self.at, "a list as long as its neighbours"))?;
                return items.iter().try_fold(true, |all, item| Ok(item.flatten(inner, values)? && all));
            }
        }
        Ok(matches!(self.value, Value::Bool(_)))
    }

    fn items(&self) -> Option<&[Self]> {
        if let Value::List(items) | Value::Tuple(items) = &self.value { Some(items) } else { None }
    }
}

fn bound(term: Option<Term>) -> Result<Option<i64>> {
    let Some(Term { at, value }) = term else { return Ok(None) };
    match value {
        Value::None => Ok(None),
        Value::Int(value) => Ok(Some(value)),
        Value::Bool(flag) => Ok(Some(flag.into())),
        _ => Err(syntax(at, "an integer or `None` in a slice")),
    }
}

/// Whatever was accepted before `offset` is ASCII, so bytes and characters count alike.
fn syntax(offset: usize, expected: &'static str) -> Error {
    Error::Syntax { at: offset + 1, expected }
}
