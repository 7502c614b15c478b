//! Picture preprocessing and detection.
