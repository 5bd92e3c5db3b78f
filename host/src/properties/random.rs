//! Values and texts that are likely to trip a reader.

use fastrand::Rng;
use serde_json::{Value, json};

/// Parted by spaces. Each means something to YAML, JSON, a selector or a quantity.
const PIECES: &str = "a b name items 0 1 7 9 00 0x 0o 0b 1_0 1e 1.5 . _ - + e E y N no On ~ null true .inf .nan Ki m \
    : , # & * ! | > ' \" % @ ` ? = / \\ ( ) [ ] { } << --- ... &a *a !!int !!binary != in é 名 🚢";
const UNSEEN: [&str; 14] =
    [" ", "  ", "\n", "\n\n", "\r", "\t", ": ", "- ", "\0", "\x1b", "\x7f", "\u{85}", "\u{2028}", "\u{feff}"];

pub struct Random {
    pub rng: Rng,
    pieces: Vec<&'static str>,
}

impl Random {
    pub fn rounds(count: usize, mut round: impl FnMut(&mut Self)) {
        let mut random = Self { rng: Rng::with_seed(1), pieces: PIECES.split(' ').chain(UNSEEN).collect() };
        (0..count).for_each(|_| round(&mut random));
    }

    pub fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }

    pub fn list<T>(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(..=most)).map(|_| item(self)).collect()
    }

    pub fn text(&mut self) -> String {
        let most = self.pick(&[1, 2, 3, 3, 6, 60]);
        self.list(most, |random| random.pieces[random.rng.usize(..random.pieces.len())]).concat()
    }

    pub fn value(&mut self, depth: u8) -> Value {
        match self.rng.u8(..if depth == 0 { 6 } else { 10 }) {
            0 => self.pick(&[json!(null), json!(true), json!(false), json!(0), json!(u64::MAX), json!(1e300)]),
            1 => json!(self.rng.i64(..) >> self.rng.u8(..64)),
            // Never whole, since `1.0` is an integer to kubectl.
            2 => json!(f64::from(self.rng.i16(..)) + self.rng.f64().clamp(0.01, 0.99)),
            3..6 => self.text().into(),
            6 | 7 => self.list(3, |random| random.value(depth - 1)).into(),
            _ => self.map(depth - 1),
        }
    }

    pub fn map(&mut self, depth: u8) -> Value {
        self.list(4, |random| (random.text(), random.value(depth))).into_iter().collect()
    }

    /// The text with a few parts replaced, repeated or flipped.
    pub fn damage(&mut self, text: &str) -> Vec<u8> {
        let mut bytes = text.as_bytes().to_vec();
        for _ in 0..self.rng.u8(1..4) {
            let start = self.rng.usize(..=bytes.len());
            let part = start..bytes.len().min(start + self.pick(&[0, 1, 3, 40]));
            let new = match self.rng.u8(..8) {
                0 => vec![self.rng.u8(..)],
                1 => bytes[part.clone()].repeat(2),
                _ => self.text().into(),
            };
            bytes.splice(part, new);
        }
        bytes
    }

    /// Puts a random value in a random place.
    pub fn distort(&mut self, value: &mut Value) {
        let mut inner: Vec<_> = match value {
            Value::Object(fields) => fields.values_mut().collect(),
            Value::Array(items) => items.iter_mut().collect(),
            _ => Vec::new(),
        };
        if inner.is_empty() || self.rng.u8(..10) == 0 {
            *value = self.value(1);
        } else {
            let chosen = inner.swap_remove(self.rng.usize(..inner.len()));
            self.distort(chosen);
        }
    }
}
