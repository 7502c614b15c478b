//! Writes ONNX messages by their field numbers, independently of the reader under test.
#![allow(dead_code, reason = "the command's tests share this file, and use other parts of it")]

pub const FLOAT: i64 = 1;
pub const INT64: i64 = 7;
pub const BOOL: i64 = 9;

/// An encoded protobuf message.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn int(self, field: u64, value: i64) -> Self {
        self.varint(field << 3).varint(value as u64)
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }

    pub fn each(self, field: u64, parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        parts.into_iter().fold(self, |message, part| message.bytes(field, part))
    }

    /// For a node.
    pub fn with_int(self, name: &str, value: i64) -> Self {
        self.bytes(5, attribute(name, 2).int(3, value))
    }

    pub fn with_ints(self, name: &str, values: &[i64]) -> Self {
        self.bytes(5, values.iter().fold(attribute(name, 7), |message, &value| message.int(8, value)))
    }

    pub fn with_float(self, name: &str, value: f32) -> Self {
        self.bytes(5, float_attribute(name, value))
    }

    pub fn with_text(self, name: &str, value: &str) -> Self {
        self.bytes(5, attribute(name, 3).bytes(4, value))
    }

    pub fn with_graph(self, name: &str, graph: Self) -> Self {
        self.bytes(5, attribute(name, 5).bytes(6, graph))
    }

    /// For a graph.
    pub fn with_weight(self, tensor: Self) -> Self {
        self.bytes(5, tensor)
    }

    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn new() -> Message {
    Message::default()
}

fn attribute(name: &str, kind: i64) -> Message {
    new().bytes(1, name).int(20, kind)
}

pub fn float_attribute(name: &str, value: f32) -> Message {
    let mut message = attribute(name, 1).varint(2 << 3 | 5);
    message.0.extend(value.to_le_bytes());
    message
}

pub fn model(opset: i64, graph: Message) -> Vec<u8> {
    new().int(1, 8).bytes(7, graph).bytes(8, new().int(2, opset)).0
}

pub fn graph(inputs: &[Message], nodes: &[Message], outputs: &[&str]) -> Message {
    new().each(1, nodes).each(11, inputs).each(12, outputs.iter().map(|name| new().bytes(1, name)))
}

pub fn node(operator: &str, inputs: &[&str], outputs: &[&str]) -> Message {
    new().each(1, inputs).each(2, outputs).bytes(4, operator)
}

/// A negative size stands for a free axis named `n`.
pub fn input(name: &str, element: i64, dims: &[i64]) -> Message {
    let dims = dims.iter().map(|&size| if size < 0 { new().bytes(2, "n") } else { new().int(1, size) });
    new().bytes(1, name).bytes(2, new().bytes(1, new().int(1, element).bytes(2, new().each(1, dims))))
}

/// An input of any rank.
pub fn unshaped(name: &str, element: i64) -> Message {
    new().bytes(1, name).bytes(2, new().bytes(1, new().int(1, element)))
}

/// A tensor with no data yet.
pub fn tensor(name: &str, element: i64, dims: &[i64]) -> Message {
    dims.iter().fold(new(), |message, &size| message.int(1, size)).int(2, element).bytes(8, name)
}

pub fn raw(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn floats(name: &str, dims: &[i64], values: &[f32]) -> Message {
    tensor(name, FLOAT, dims).bytes(9, raw(values))
}

pub fn integers(name: &str, dims: &[i64], values: &[i64]) -> Message {
    values.iter().fold(tensor(name, INT64, dims), |message, &value| message.int(7, value))
}
