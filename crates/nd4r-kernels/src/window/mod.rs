//! Convolution and pooling over channels-last data.
