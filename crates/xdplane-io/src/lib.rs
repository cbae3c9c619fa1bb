//! Capture files and the traffic generator of xdplane.
