//! Why an expression cannot be used.

/// Why an expression cannot be used. The caller says which expression it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// libpcap could not be loaded, for this reason.
    #[error(
        "tcpdump expressions need libpcap, which cannot be loaded ({0}); install tcpdump, which \
         brings it, or give the library's path in XDPLANE_LIBPCAP"
    )]
    NoLibrary(String),
    /// libpcap has refused it, with this message.
    #[error("{0}; `man pcap-filter` describes the language")]
    Refused(String),
    /// It has a word that libpcap would look up in the DNS.
    #[error(
        "`{0}` is neither a keyword nor a name in /etc/hosts, and xdplane never asks the DNS; \
         correct it, or give an address"
    )]
    NeedsDns(String),
    /// Its text or its code is past a limit.
    #[error(
        "the expression is too long; split it, or put long lists of addresses into the built-in \
         program `block`"
    )]
    TooLong,
    /// Its code is not what libpcap makes.
    #[error("instruction {0} of its classic BPF is invalid")]
    Invalid(usize),
}
