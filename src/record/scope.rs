//! Which exchanges keep their headers and bodies.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::arm::Url;
use crate::arm::operation::is_operation_type;

const AKS: &str = "microsoft.containerservice/managedclusters";

/// `all`, or an ARM type in lower case, which takes in its children and their operations.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Scope(String);

impl Scope {
    pub fn aks() -> Self {
        Self(AKS.to_owned())
    }

    pub fn all() -> Self {
        Self("all".to_owned())
    }

    pub fn includes(&self, url: Url) -> bool {
        if self.0 == "all" {
            return true;
        }
        let mut found = url.resource_type();
        // The Tags API writes to the resource that its URL starts with.
        if found == "microsoft.resources/tags"
            && let Some(tagged) = url.resource().and_then(|id| id.tagged())
        {
            tagged.resource_type().clone_into(&mut found);
        }
        let namespace = |of: &str| of.split('/').next().unwrap_or_default().to_owned();
        found.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            || is_operation_type(&found) && namespace(&found) == namespace(&self.0)
    }
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scope = text.trim().trim_matches('/').to_ascii_lowercase();
        match scope.split_once('/') {
            None if scope == "aks" => Ok(Self::aks()),
            None if scope == "all" => Ok(Self::all()),
            Some((namespace, _)) if namespace.contains('.') => Ok(Self(scope)),
            _ => Err(format!(
                "`{text}` is not aks, all, or a type such as Microsoft.Network/virtualNetworks"
            )),
        }
    }
}

impl TryFrom<String> for Scope {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
