//! Why an exchange did not complete.

use serde::{Deserialize, Serialize};

/// JSONL has only the text, and these words in it stand for [`Failure::NotSent`].
const NOT_SENT: &str = "was not sent";

/// Each has its explanation for the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Failure {
    /// The request never left the proxy, so sending it again does no harm.
    NotSent(String),
    /// Azure may have acted on the request.
    BrokenOff(String),
}

impl Failure {
    pub fn text(&self) -> &str {
        let (Self::NotSent(text) | Self::BrokenOff(text)) = self;
        text
    }

    pub fn text_mut(&mut self) -> &mut String {
        let (Self::NotSent(text) | Self::BrokenOff(text)) = self;
        text
    }
}

impl From<String> for Failure {
    fn from(text: String) -> Self {
        if text.contains(NOT_SENT) { Self::NotSent(text) } else { Self::BrokenOff(text) }
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        match failure {
            // Redaction or anonymizing may have taken the words out.
            Failure::NotSent(text) if !text.contains(NOT_SENT) => format!("{NOT_SENT}: {text}"),
            Failure::NotSent(text) | Failure::BrokenOff(text) => text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kind_outlasts_any_change_to_the_text() {
        let saved = serde_json::to_string(&Failure::NotSent("xq zt".into())).unwrap();
        assert_eq!(saved, r#""was not sent: xq zt""#);
        assert!(matches!(serde_json::from_str(&saved), Ok(Failure::NotSent(_))));
        assert!(matches!(serde_json::from_str(r#""it broke""#), Ok(Failure::BrokenOff(_))));
    }
}
