//! Recognises list formats that are not supported, and says how to convert each.

use xdplane_abi::remedy::Remedy;

use super::title::has_address;

const EXTRACT: &str = "put its addresses in a file of their own, one on each line";

/// What a file that starts with `head` is. Only what is certain is named.
pub(super) fn of_head(head: &str) -> Option<String> {
    let tight: String = head.chars().filter(|letter| !letter.is_whitespace()).collect();
    let tight = tight.to_lowercase();
    let is_own =
        |member| tight.starts_with('{') && tight.contains("\"format\":") && tight.contains(member);
    Some(
        if tight.starts_with('<') && (tight.contains("<html") || tight.contains("<!doctypehtml")) {
            "it is an HTML page, perhaps an error in place of the list; download the list again"
        } else if tight.starts_with('<') {
            "it is XML or HTML; get the list as plain text, CSV or JSON"
        } else if is_own("\"maps\":{") || tight.starts_with("{\"maps\":{") {
            return Some(format!("it is an xdplane map file; give it to {}", Remedy::LoadMaps));
        } else if tight.starts_with("```") {
            "it starts with a Markdown fence; remove the lines of backticks"
        } else if tight.starts_with("//") || tight.starts_with("/*") {
            "it starts with a comment in C's style; JSON has no comments, and in text they start \
             with #"
        } else if tight.starts_with("[adblock") {
            "it is an Adblock filter list, which names hosts; get a list of addresses"
        } else if tight.starts_with("versionhttps://git-lfs") {
            "it is a Git LFS pointer; fetch the list with `git lfs pull`"
        } else {
            return None;
        }
        .into(),
    )
}

pub(super) fn of_name(name: &str) -> Option<String> {
    Some(match name.rsplit_once('.')?.1.to_lowercase().as_str() {
        "mmdb" => format!(
            "it is a MaxMind database (mmdb); get its CSV edition, and use {}",
            Remedy::ListField
        ),
        "xls" | "xlsx" | "ods" => {
            "it is a spreadsheet (xlsx, xls or ods); save the sheet as CSV".into()
        }
        _ => return None,
    })
}

/// What a file seems to be, by a line that is no entry.
pub(super) fn of_line(line: &str) -> Option<String> {
    let line = line.trim();
    let is_host = |word: &str| {
        word == "localhost" || word.contains('.') && word.ends_with(char::is_alphabetic)
    };
    let (form, advice): (_, &str) = match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["create", _, kind, ..] if kind.contains(':') => IPSET,
        ["add" | "-A", _, member, ..]
            if member.starts_with(|first: char| first.is_ascii_hexdigit())
                && has_address(member)
                && !member.contains('=') =>
        {
            IPSET
        }
        ["Members:"] | ["Type:", "hash:ip" | "hash:net"] => {
            ("the output of `ipset list`", "keep only the lines below `Members:`")
        }
        ["table" | "set", .., "{"]
        | ["elements", "=", ..]
        | ["add", "element", ..]
        | ["define", _, "=", ..] => (
            "an nftables set",
            "print it with `nft -j list set`, and take the addresses from that with jq",
        ),
        ["*filter" | "*raw" | "*nat" | "*mangle"]
        | ["-A" | "-I" | "-P" | "iptables" | "ip6tables", _, _, ..] => {
            ("iptables rules, as from `iptables-save`", EXTRACT)
        }
        ["/ip" | "/ipv6" | "/ip/firewall/address-list", ..] => ("a RouterOS script", EXTRACT),
        ["add", ..] if line.contains("address=") => ("a RouterOS script", EXTRACT),
        ["access-list", ..] | ["ip" | "ipv6", "access-list" | "prefix-list" | "route", ..] => {
            ("a Cisco configuration", EXTRACT)
        }
        ["deny" | "permit" | "allow", ..] if has_address(line) => {
            ("a list of access rules", EXTRACT)
        }
        ["0.0.0.0" | "127.0.0.1" | "::" | "::1", host, ..] if is_host(host) => {
            ("a hosts file, which names hosts", "get a list of addresses")
        }
        ["key:", ..] | ["Found", _, "element" | "elements"] => {
            ("bpftool's plain dump", "dump the map with `bpftool -j map dump`")
        }
        ["-", _, ..] if has_address(line) => (
            "YAML",
            &format!("convert it to JSON, as with `yq -o json`, and use {}", Remedy::ListField),
        ),
        _ if line.starts_with("||") || line.starts_with("! Title:") => {
            ("an Adblock filter list, which names hosts", "get a list of addresses")
        }
        _ if is_p2p(line) => {
            ("a P2P (PeerGuardian) list", "keep only its ranges, as with `sed 's/.*://'`")
        }
        _ => return None,
    };
    Some(format!("it seems to be {form}; {advice}"))
}

const IPSET: (&str, &str) = (
    "the output of `ipset save`",
    "keep only its entries, as with `awk '$1 == \"add\" {print $3}'`",
);

/// `name:first-last`
fn is_p2p(line: &str) -> bool {
    let ends = line.rsplit_once(':').and_then(|(_, range)| range.split_once('-'));
    ends.is_some_and(|(first, last)| {
        [first, last].iter().all(|end| end.trim().parse::<std::net::Ipv4Addr>().is_ok())
    })
}
