//! Parses the Python dictionary in an NPY header. Nothing is evaluated, and nothing nests.

use nd4r_indexing::{MAX_RANK, Shape};

use crate::{
    Error, Result,
    error::{ensure, fault},
};

/// The three entries of the dictionary.
pub(super) struct Fields {
    pub descr: String,
    pub fortran_order: bool,
    pub shape: Shape,
}

impl Fields {
    /// Takes what other writers produce too: keys in any order, either kind of quotes, any spacing, a list
    /// for the shape, Python 2's `3L` and `u'text'`, and padding with zero bytes.
    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        let mut parser = Parser(text);
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        parser.expect("{")?;
        parser.items("}", |parser| {
            let key = parser.string()?;
            parser.expect(":")?;
            match &*key {
                "descr" => descr = Some(parser.descr()?),
                "fortran_order" => fortran_order = Some(parser.flag()?),
                "shape" => shape = Some(parser.shape()?),
                _ => return Err(fault!(Malformed, "the NPY header has the unknown key {key:?}")),
            }
            Ok(())
        })?;
        if !parser.0.iter().all(|byte| byte.is_ascii_whitespace() || *byte == 0) {
            return Err(parser.unexpected("nothing more"));
        }
        let missing = |key| fault!(Malformed, "the NPY header lacks the key {key:?}");
        Ok(Self {
            descr: descr.ok_or_else(|| missing("descr"))?,
            fortran_order: fortran_order.ok_or_else(|| missing("fortran_order"))?,
            shape: shape.ok_or_else(|| missing("shape"))?,
        })
    }
}

/// The text that is left.
struct Parser<'a>(&'a [u8]);

impl Parser<'_> {
    fn descr(&mut self) -> Result<String> {
        ensure!(!self.take("[") && !self.take("("), Unsupported, "record arrays are not supported");
        self.string()
    }

    fn flag(&mut self) -> Result<bool> {
        if self.take("True") || self.take("1") {
            Ok(true)
        } else if self.take("False") || self.take("0") {
            Ok(false)
        } else {
            Err(self.unexpected("True or False"))
        }
    }

    fn shape(&mut self) -> Result<Shape> {
        let end = if self.take("[") { "]" } else { self.expect("(").map(|()| ")")? };
        let mut shape = Shape::new();
        self.items(end, |parser| {
            ensure!(shape.len() < MAX_RANK, Unsupported, "the rank is above the limit of {MAX_RANK}");
            shape.push(parser.size()?);
            Ok(())
        })?;
        Ok(shape)
    }

    fn size(&mut self) -> Result<usize> {
        self.0 = self.0.trim_ascii_start();
        let (digits, rest) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let size = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
        let size = size.ok_or_else(|| self.unexpected("the size of an axis"))?;
        self.0 = rest.strip_prefix(b"L").unwrap_or(rest);
        Ok(size)
    }

    fn string(&mut self) -> Result<String> {
        const LONGEST: usize = 64;
        self.take("u");
        if let [quote @ (b'\'' | b'"'), rest @ ..] = self.0
            && let Some(len) = rest.iter().take(LONGEST).position(|byte| byte == quote)
        {
            self.0 = &rest[len + 1..];
            return Ok(String::from_utf8_lossy(&rest[..len]).into_owned());
        }
        Err(self.unexpected("a short string"))
    }

    /// Items with commas between them, and perhaps after the last, up to and including `end`.
    fn items(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while !self.take(end) {
            item(self)?;
            if !self.take(",") {
                return self.expect(end);
            }
        }
        Ok(())
    }

    /// Skips white space, and then `token` if it is next.
    fn take(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(token.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.unexpected(&format!("{token:?}"))) }
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found = self.0[..self.0.len().min(24)].trim_ascii().escape_ascii();
        fault!(Malformed, "bad NPY header: expected {expected}, found \"{found}\"")
    }
}
