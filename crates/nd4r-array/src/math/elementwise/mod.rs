//! Element-wise functions and operators.
