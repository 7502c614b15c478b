//! Tests of the `nd4r` command.

mod files;
