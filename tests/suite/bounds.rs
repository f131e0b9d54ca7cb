//! What does not fit in memory is said, wherever a user would look for it.

use serde_json::{Value, json};

use crate::support::scenario::*;
use crate::support::*;

#[test]
fn a_page_says_which_writes_it_has_no_documents_for() {
    // Zeros take far more memory than text, for their length in a file.
    let zeros = Value::from(vec![0; 200_000]);
    let story = Scenario::unknown().times(10, |story, n| {
        let body = properties(json!({"size": n + 1, "zeros": zeros}));
        story.exchange("PUT", Some(&body), 200, &body)
    });
    let page = Sandbox::new().piped(&["report", "--format=html", "-"], story.har()).out;
    assert_eq!(page.matches("class=\"mark ").count(), 10);
    assert!(page.contains("This file has no room for the documents of"));
    let is_bare = |seq: u64| {
        let write = page.split(&format!("id=\"w{seq}\"")).nth(1).unwrap();
        write.split_once("</article>").unwrap().0.contains("Its documents are not here")
    };
    assert!(is_bare(1) && !is_bare(10));
}

#[test]
fn blame_says_how_many_changes_it_left_out() {
    let fields: Value = (0..50_002).map(|n| (format!("k{n}"), 1)).collect();
    let story = Scenario::unknown().exchange("PUT", Some(&json!({"p": fields})), 201, &json!({}));
    let blame = Sandbox::new().piped(&["blame", "thing", "-"], story.har()).out;
    let line = blame.lines().nth(1).unwrap();
    assert!(line.starts_with("incomplete: 2 changes did not fit in memory"), "{line}");
}
