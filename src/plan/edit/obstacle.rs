//! Why an edit is left to the user.

use super::syntax::{Node, Shape};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    /// These two have what they refer to.
    #[error("its value is given by an expression")]
    Expression(Vec<String>),
    #[error("it lies in a dynamic block")]
    Dynamic(Vec<String>),
    /// The same two, followed to the place where the user sets that.
    #[error("its value comes from {0}")]
    Input(String),
    #[error("it lies in a dynamic block, which is made from {0}")]
    DynamicInput(String),
    #[error("Azure replaces your value with a different one, and only you can say which is right")]
    UsersValue,
    #[error("armtap cannot tell where in its block this is written")]
    NotFound,
    #[error("ignore_changes cannot name one member of a set or a list")]
    Member,
    #[error("the comments in its list would be lost")]
    Comments,
    #[error(
        "its block is in a module that `terraform init` fetches; change that module, or its inputs"
    )]
    Fetched,
    #[error(
        "its block is not in a .tf file that armtap can read here; a .tf.json file is never edited"
    )]
    NoSource,
    #[error("its file is read-only")]
    ReadOnly,
    #[error("this plan leaves resources out, and its block may have other instances")]
    PartialPlan,
    #[error("{0} shares its block, and sets this itself")]
    SetByInstance(String),
    /// The reason does not lie in the configuration.
    #[error("{0}")]
    Other(String),
}

impl From<&Node> for Obstacle {
    fn from(node: &Node) -> Self {
        match &node.shape {
            Shape::Expression(references) => Self::Expression(references.clone()),
            Shape::Dynamic(references) => Self::Dynamic(references.clone()),
            Shape::Literal(_) | Shape::Items(..) => Self::NotFound,
        }
    }
}
