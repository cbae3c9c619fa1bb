//! A chosen column of a CSV table.

use super::{assert_loads, assert_refused};

const TWO: &str = "10.0.0.1/32 1; 10.0.0.2/32 1";
const NOTES: &str =
    "id,note,ip\n1,\"see\n7,also,10.9.9.9\n# \"\"this\"\"\",10.0.0.1\n2,,10.0.0.2\n";

#[test]
fn a_column_is_chosen_by_name_or_number() {
    let commented = "####\n# Tracker's \"list, #\n#\n# \"first_seen\",\"dst_ip\",\"dst_port\"\n\
                     \"2024-01-01\", \"10.0.0.1\", \"443\"\n\"2024-01-02\", \"10.0.0.2\", \"80\"\n# END 2\n";
    assert_loads(&[
        ("v4", "ip", NOTES, TWO),
        ("ports", "", "hits,port\n7,80\n", "80 7"),
        ("v4", "3", NOTES, TWO),
        ("v4", "IP", &NOTES.replace(',', ";").replace('\n', "\r\n"), TWO),
        ("v4", "ip", &NOTES.replace(',', "\t").replace('\n', "\r"), TWO),
        ("v4", "ip", &format!("Our list, 2024\n,,\n{NOTES}\n{NOTES}"), TWO),
        ("v4", "dst_ip", commented, TWO),
        ("v4", "2", commented, TWO),
        ("v4", "2", "a   10.0.0.1  x\nbb  10.0.0.2  y\n", TWO),
        ("v4", "IP Address", "IP Address\n10.0.0.1\n10.0.0.2\n", TWO),
        ("v4", "a,b", "a,b\n10.0.0.1,\n,10.0.0.2\n", TWO),
        ("v4", "start,end", "cc,start,end\nNL,10.0.0.0,10.0.0.3\n", "10.0.0.0/30 1"),
        ("v4", "1..2", "10.0.0.0,10.0.0.3,NL\n", "10.0.0.0/30 1"),
        ("v4", "net", "net,mask\n10.0.0.0,8\n", "10.0.0.0/8 1"),
        ("v4", "ip,value=score", "score,ip\n5,10.0.0.1\n", "10.0.0.1/32 5"),
        ("rules", "ip", "cc,ip,action\nNL,10.0.0.1,ALLOW\n", "10.0.0.1/32 {action=ALLOW, rate=0}"),
        (
            "services",
            "addr=dst_ip,port=3",
            commented,
            "{addr=10.0.0.1, port=443} 1; {addr=10.0.0.2, port=80} 1",
        ),
    ]);
}

#[test]
fn a_table_that_may_be_misread_is_refused() {
    assert_refused(&[
        ("v4", "", NOTES, "`List::field` one of: id, note, ip"),
        ("v4", "", "ip,comment\n10.0.0.1,\"a\n10.0.0.2,b\"\n", "one of: ip, comment"),
        ("hosts", "", "id,attacker\n1,10.0.0.1\n", "one of: id, attacker"),
        ("v4", "addr", NOTES, "the columns are id, note, ip"),
        ("v4", "4", NOTES, "nothing in column 4"),
        ("v4", "note", NOTES, "list:2"),
        ("v4", "ip", "10.0.0.1\n", "no header"),
        ("v4", "ip", "ip,ip\n10.0.0.1,10.0.0.2\n", "no one column"),
        ("v4", "ip", "id,ip\n1,10.0.0.1\n2,\n", "list:3: the row has nothing"),
        ("v4", "ip", "id,ip\n1,10.0.0.1\n#2,10.0.0.2\n", "a row or a comment"),
        ("v4", "ip", "id,ip\n1,10.0.0.9,10.0.0.1\n", "more cells"),
        ("v4", "ip", "ip,note\n10.0.0.1,\"a\n10.0.0.2,\"b\"\n", "a quote"),
        ("v4", "2", "1,10.0.0.256\n2,10.0.0.1\n", "list:1"),
    ]);
}
