//! The API's errors, and query parameters whose errors name them.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::history::History;
use crate::log::LogError;
use crate::record::Filter;
use crate::service::Service;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    pub error: String,
    /// The parameter that is at fault, if one is.
    #[serde(skip_serializing_if = "Option::is_none")]
    parameter: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string(), parameter: None }
    }

    pub fn not_found(error: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, error)
    }

    pub fn parameter(name: &str, problem: impl std::fmt::Display) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            error: format!("parameter `{name}`: {problem}"),
            parameter: Some(name.to_owned()),
        }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}"))
    }
}

impl From<LogError> for Problem {
    fn from(error: LogError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("the log cannot be read: {error}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        parse(request.uri.query().unwrap_or_default()).map(Self)
    }
}

/// The filters, and a route's own parameters.
pub struct Filtered<T>(pub Filter, pub T);

impl<T: DeserializeOwned> Filtered<T> {
    pub fn new(pairs: &[(String, String)]) -> Result<Self, Problem> {
        let those = |is_filter| {
            let pairs = pairs
                .iter()
                .filter(|(name, _)| Filter::NAMES.contains(&name.as_str()) == is_filter);
            form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
        };
        Ok(Self(parse(&those(true))?, parse(&those(false))?))
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<Service>> for Filtered<T> {
    type Rejection = Problem;

    async fn from_request_parts(
        request: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, Problem> {
        let Self(filter, own) =
            Self::new(&parse::<Vec<_>>(request.uri.query().unwrap_or_default())?)?;
        Ok(Self(History::resolve(service, filter).await?, own))
    }
}

fn parse<T: DeserializeOwned>(query: &str) -> Result<T, Problem> {
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(pairs).map_err(|error| {
        let path = error.path().to_string();
        let message = error.inner().to_string();
        // A missing or repeated parameter is named only in the message.
        let name = if path == "." { message.split('`').nth(1).unwrap_or_default() } else { &path };
        Problem::parameter(name, &message)
    })
}

pub fn page_size(limit: Option<usize>) -> Result<usize, Problem> {
    const MOST: usize = 1000;
    let limit = Some(limit.unwrap_or(100)).filter(|limit| (1..=MOST).contains(limit));
    limit.ok_or_else(|| Problem::parameter("limit", format_args!("expected 1 to {MOST}")))
}

/// Runs a read of the log where it cannot hold up traffic.
pub async fn blocking<T: Send + 'static>(
    read: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(read).await.map_err(anyhow::Error::from)?
}
