//! Settings. Each has one name as a flag, a variable and a key of `armtap.toml`, in that order of
//! precedence.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use crate::analysis::Ignore;
use crate::arm::WriterNames;
use crate::arm::host::ArmHost;
use crate::log::Retention;
use crate::record::Scope;

const FILE_NAME: &str = "armtap.toml";

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct ConfigError {
    file: PathBuf,
    problem: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub data_dir: Option<PathBuf>,
    pub proxy: ProxyOptions,
    pub serve: ServeOptions,
    pub ignore: Vec<Ignore>,
    pub writers: WriterNames,
}

#[derive(Clone, Debug, Default, Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(next_help_heading = "Proxy options")]
pub struct ProxyOptions {
    /// Whose bodies to keep: aks, all, or ARM types [default: all for plan and apply, and else aks]
    #[arg(long, env = "ARMTAP_SCOPE", value_name = "aks|all|TYPE", num_args = 1.., value_delimiter = ',')]
    pub scope: Vec<Scope>,
    /// Decrypt and record this host too, such as an Azure Stack's ARM; repeatable
    #[arg(long, env = "ARMTAP_ARM_HOST", value_name = "HOST", value_delimiter = ',')]
    pub arm_host: Vec<ArmHost>,
    /// Connect to ADDR:PORT in place of HOST:PORT, as curl does; repeatable
    #[arg(
        long,
        env = "ARMTAP_CONNECT_TO",
        value_name = "HOST:PORT:ADDR:PORT",
        value_delimiter = ','
    )]
    pub connect_to: Vec<ConnectTo>,
    /// Trust the roots in this PEM file too when connecting to ARM; repeatable
    #[arg(long, env = "ARMTAP_UPSTREAM_CA", value_name = "FILE")]
    pub upstream_ca: Vec<PathBuf>,
    /// Go through this HTTP proxy [default: HTTPS_PROXY, but for NO_PROXY]
    #[arg(long, env = "ARMTAP_UPSTREAM_PROXY", value_name = "URL", hide_env_values = true)]
    pub upstream_proxy: Option<String>,
    /// Give up on a request that gets no response in this time [default: 5m]
    #[arg(long, env = "ARMTAP_UPSTREAM_TIMEOUT", value_name = "AGE")]
    pub upstream_timeout: Option<Age>,
    /// Sign with this CA certificate (PEM) in place of the data directory's own
    #[arg(long, env = "ARMTAP_CA_CERT", value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
    /// That CA's private key (PKCS #8 PEM)
    #[arg(long, env = "ARMTAP_CA_KEY", value_name = "FILE")]
    pub ca_key: Option<PathBuf>,
    /// Drop the oldest exchanges to keep the data directory under this size; 0 keeps all. It is remembered [at first: 1GiB]
    #[arg(long, env = "ARMTAP_MAX_SIZE", value_name = "SIZE")]
    pub max_size: Option<ByteSize>,
    /// Drop exchanges older than this, such as 30d; 0 keeps all. It is remembered
    #[arg(long, env = "ARMTAP_MAX_AGE", value_name = "AGE")]
    pub max_age: Option<Age>,
}

#[derive(Clone, Debug, Default, Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServeOptions {
    /// The proxy's address [default: 127.0.0.1:8480]
    #[arg(long, env = "ARMTAP_LISTEN", value_name = "ADDR:PORT")]
    pub listen: Option<SocketAddr>,
    /// The address of the API and the page [default: 127.0.0.1:8481]
    #[arg(long, env = "ARMTAP_API_LISTEN", value_name = "ADDR:PORT")]
    pub api_listen: Option<SocketAddr>,
    /// A further Host that the API answers to; repeatable
    #[arg(long, env = "ARMTAP_API_ALLOW_HOST", value_name = "HOST", value_delimiter = ',')]
    pub api_allow_host: Vec<String>,
    /// What clients must sign in to the proxy with; needed unless it listens on loopback
    #[arg(long, env = "ARMTAP_PROXY_AUTH", value_name = "USER:PASSWORD", hide_env_values = true)]
    pub proxy_auth: Option<String>,
    /// Write the system's roots and armtap's CA certificate to this file, for clients
    #[arg(long, env = "ARMTAP_CA_BUNDLE", value_name = "FILE")]
    pub ca_bundle: Option<PathBuf>,
}

fn either<T>(preferred: Vec<T>, other: Vec<T>) -> Vec<T> {
    if preferred.is_empty() { other } else { preferred }
}

impl ProxyOptions {
    pub fn or(self, other: Self) -> Self {
        let mut options = Self {
            scope: either(self.scope, other.scope),
            arm_host: either(self.arm_host, other.arm_host),
            connect_to: either(self.connect_to, other.connect_to),
            upstream_ca: either(self.upstream_ca, other.upstream_ca),
            upstream_proxy: self.upstream_proxy.or(other.upstream_proxy),
            upstream_timeout: self.upstream_timeout.or(other.upstream_timeout),
            ca_cert: self.ca_cert.or(other.ca_cert),
            ca_key: self.ca_key.or(other.ca_key),
            max_size: self.max_size.or(other.max_size),
            max_age: self.max_age.or(other.max_age),
        };
        // So that another process can take these options over.
        for path in options.paths() {
            *path = std::path::absolute(&path).unwrap_or(path.clone());
        }
        options
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.upstream_ca.iter_mut().chain(&mut self.ca_cert).chain(&mut self.ca_key)
    }

    pub fn with_defaults(self) -> Self {
        self.or(Self {
            scope: vec![Scope::aks()],
            upstream_timeout: Some(Age(Duration::from_secs(300))),
            ..Self::default()
        })
    }

    pub fn retention(&self) -> Retention {
        Retention {
            max_size: self.max_size.map(|size| size.as_u64()),
            max_age: self.max_age.map(|age| age.0),
        }
    }
}

impl ServeOptions {
    pub fn or(self, other: Self) -> Self {
        Self {
            listen: self.listen.or(other.listen),
            api_listen: self.api_listen.or(other.api_listen),
            api_allow_host: either(self.api_allow_host, other.api_allow_host),
            proxy_auth: self.proxy_auth.filter(|text| !text.is_empty()).or(other.proxy_auth),
            ca_bundle: self.ca_bundle.or(other.ca_bundle),
        }
    }
}

fn users_file() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("armtap").join(FILE_NAME))
}

impl Config {
    /// Reads `named` alone, or else the user's own file with what the working directory's adds.
    pub fn load(named: Option<&Path>) -> Result<Self, ConfigError> {
        if let Some(file) = named {
            return Self::read(file, Self::parse);
        }
        let users = users_file().filter(|file| file.is_file());
        let mut config = match &users {
            Some(file) => Self::read(file, Self::parse)?,
            None => Self::default(),
        };
        let here = Path::new(FILE_NAME);
        let is_users = users.is_some_and(|it| it.canonicalize().ok() == here.canonicalize().ok());
        if here.is_file() && !is_users {
            let project = Self::read(here, Self::parse_untrusted)?;
            config.ignore.extend(project.ignore);
            config.writers.add(project.writers);
            config.proxy.scope.extend(project.proxy.scope);
        }
        Ok(config)
    }

    fn read(file: &Path, parse: fn(&str) -> Result<Self, String>) -> Result<Self, ConfigError> {
        let error = |problem| ConfigError { file: file.to_owned(), problem };
        let text = std::fs::read_to_string(file).map_err(|cause| error(cause.to_string()))?;
        let mut config = parse(&text).map_err(error)?;
        let paths =
            config.proxy.paths().chain(&mut config.data_dir).chain(&mut config.serve.ca_bundle);
        for path in paths {
            *path = file.with_file_name("").join(&path);
        }
        Ok(config)
    }

    /// A file in the working directory may have come with a repository. It must not choose where
    /// traffic goes, whom armtap trusts, or where and for how long the log is kept.
    fn parse_untrusted(text: &str) -> Result<Self, String> {
        let config = Self::parse(text)?;
        let mut refused = Vec::new();
        for (name, value) in text.parse::<toml::Table>().map_err(|it| it.message().to_owned())? {
            match (name.as_str(), value) {
                ("ignore" | "writers", _) => {}
                (_, toml::Value::Table(table)) => {
                    refused.extend(table.into_iter().map(|(key, _)| format!("{name}.{key}")))
                }
                _ => refused.push(name),
            }
        }
        refused.retain(|name| name != "proxy.scope");
        if refused.is_empty() {
            return Ok(config);
        }
        Err(format!(
            "a file in the working directory may not set {}. It may have come with a repository, so \
             it can hold only ignores, names for writers and scope. If you trust it, give \
             `--config {FILE_NAME}`, or move the other settings to your own file, {}",
            refused.join(", "),
            users_file().unwrap_or_default().display()
        ))
    }

    fn parse(text: &str) -> Result<Self, String> {
        // The parser's own message quotes the line, which may hold a password.
        let config: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        if !config.ignore.iter().all(Ignore::has_condition) {
            return Err("an [[ignore]] needs a rule, a resource, a path or a writer".into());
        }
        Ok(config)
    }
}

/// A length of time, such as `90s` or `30d`. `0` stands for no limit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Age(pub Duration);

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "0" {
            return Ok(Self(Duration::ZERO));
        }
        let length = text
            .parse::<Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let positive = length.ok().filter(|length| length.is_positive());
        positive
            .map(|length| Self(length.unsigned_abs()))
            .ok_or_else(|| format!("`{text}` is not a length of time such as 90s, 12h or 30d"))
    }
}

impl TryFrom<String> for Age {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Age> for String {
    fn from(age: Age) -> Self {
        format!("{}ms", age.0.as_millis())
    }
}

/// One `--connect-to`. An empty part matches anything, or changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ConnectTo {
    text: String,
    pub from: (Option<String>, Option<u16>),
    pub to: (Option<String>, Option<u16>),
}

impl FromStr for ConnectTo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_brackets = false;
        let is_separator = |c| {
            in_brackets = c == '[' || in_brackets && c != ']';
            c == ':' && !in_brackets
        };
        let endpoint = |host: &str, port: &str| {
            let port = if port.is_empty() { None } else { Some(port.parse().ok()?) };
            Some(((!host.is_empty()).then(|| crate::arm::host::canonical(host)), port))
        };
        let ends = match text.split(is_separator).collect::<Vec<_>>()[..] {
            [host, port, address, new_port] => {
                endpoint(host, port).zip(endpoint(address, new_port))
            }
            _ => None,
        };
        let (from, to) = ends.ok_or_else(|| format!("`{text}` is not HOST:PORT:ADDR:PORT"))?;
        Ok(Self { text: text.to_owned(), from, to })
    }
}

impl TryFrom<String> for ConnectTo {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ConnectTo> for String {
    fn from(rule: ConnectTo) -> Self {
        rule.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_file_parses_as_it_is_and_with_every_setting_switched_on() {
        let example = include_str!("../config/armtap.toml");
        let unset = |config: &Config| {
            let options = serde_json::json!(config.proxy);
            let unset = serde_json::json!(ProxyOptions::default());
            options
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| unset[name] == *value)
                .collect::<Vec<_>>()
        };
        assert!(!unset(&Config::parse(example).unwrap()).contains(&false));
        let is_setting = |line: &&str| !line.starts_with(' ') && !line.is_empty();
        let switched_on: Vec<_> = example
            .lines()
            .map(|line| line.strip_prefix('#').filter(is_setting).unwrap_or(line))
            .collect();
        let config = Config::parse(&switched_on.join("\n")).unwrap();
        assert!(!unset(&config).contains(&true));
        assert_eq!(config.ignore.len(), 2);

        assert!(Config::parse_untrusted(example).is_ok());
        let refusal = Config::parse_untrusted(&switched_on.join("\n")).unwrap_err();
        let settings = switched_on.iter().take_while(|line| **line != "[writers]");
        for (name, _) in settings.filter_map(|line| line.split_once(" = ")) {
            let is_named = [',', '.'].iter().any(|end| refusal.contains(&format!("{name}{end}")));
            assert!(is_named, "{name}: {refusal}");
        }
        assert!(!refusal.contains("proxy.scope") && !refusal.contains("password"), "{refusal}");
    }

    #[test]
    fn a_mistake_is_placed_without_quoting_its_line() {
        let error = Config::parse("[serve]\nproxy_auth = \"user:hunter2\"").unwrap_err();
        assert!(
            error.starts_with("line 2: unknown field") && !error.contains("hunter2"),
            "{error}"
        );
    }

    #[test]
    fn connect_to_takes_ipv6_and_empty_parts() {
        let rule: ConnectTo = "Example.com::[::1]:8443".parse().unwrap();
        assert_eq!(
            (rule.from, rule.to),
            ((Some("example.com".into()), None), (Some("::1".into()), Some(8443)))
        );
        assert!("a:1:b".parse::<ConnectTo>().is_err());
    }
}
