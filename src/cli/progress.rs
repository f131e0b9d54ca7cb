//! Passes on what `terraform plan` prints, but for its listing: its prompts, its progress and its
//! warnings.

use std::io::{self, BufRead, BufReader, Read, Write};

/// Terraform and OpenTofu print a line with one of these before any value.
const LISTING: [&str; 6] = [
    "Objects have changed outside",
    "used the selected providers",
    "will perform the following",
    "planned the following",
    "Changes to Outputs",
    "No changes.",
];

/// It reads to the end whatever becomes of `output`, as Terraform would die of a closed pipe.
pub fn relay(input: impl Read, mut output: impl Write) -> io::Result<()> {
    let mut input = BufReader::new(input);
    let mut line = Vec::new();
    let mut is_listing = false;
    loop {
        let ready = input.fill_buf()?;
        let part = ready.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default().to_vec();
        if part.is_empty() {
            return Ok(());
        }
        input.consume(part.len());
        line.extend(&part);
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&line)).to_string();
        // Every line of a value is indented.
        let is_warning = text.starts_with('╷') || text.starts_with("Warning: ");
        if is_listing && is_warning {
            is_listing = false;
            _ = output.write_all(&line);
        } else {
            is_listing |= LISTING.iter().any(|start| text.contains(start));
            // A prompt has no line end, so nothing waits for one.
            _ = output.write_all(if is_listing { &[] } else { &part });
        }
        if part.ends_with(b"\n") {
            line.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn prompts_progress_and_warnings_pass_and_the_listing_does_not() {
        let before = "var.a\n  Enter a value: \nx.y: Refreshing state...\n\n";
        let listing = "\x1b[1mNote:\x1b[0m Objects have changed outside of Terraform\n  ~ a = <<EOT\n    Warning: HUSH\n  EOT\n\nPlan: 1 to add\n";
        let after = "\x1b[33m╷\n│ Warning: Deprecated\n╵\nReleasing state lock.";
        let mut output = Vec::new();
        super::relay([before, listing, after].concat().as_bytes(), &mut output).unwrap();
        assert_eq!(String::from_utf8(output).unwrap(), [before, after].concat());
    }
}
