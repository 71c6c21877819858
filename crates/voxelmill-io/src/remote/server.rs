//! A server or bucket, with the settings and credentials that the environment has for it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use voxelmill_core::{Error, Result};

use super::transport::Transport;

pub const TIMEOUT_VARIABLE: &str = "VOXELMILL_HTTP_TIMEOUT";
const TIMEOUT: Duration = Duration::from_secs(10);
/// A request is repeated for this many times the timeout.
const PATIENCE: u32 = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Service {
    Web,
    S3,
    Google,
    Azure,
}

/// It holds secrets, and so cannot be printed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub service: Service,
    scheme: &'static str,
    /// Or the bucket's name.
    pub host: String,
    /// How long it may stay silent.
    timeout: Duration,
    /// A file of certificates to trust, in place of the system's.
    certificates: Option<String>,
    /// The service's variables, with their names in lower case.
    settings: Vec<(String, String)>,
}

/// What a connection has learned of its server.
#[derive(Clone)]
pub struct Approach {
    pub is_signed: bool,
    /// Where the server said that the bucket is.
    pub region: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Service {
    /// How the names of its variables start.
    fn prefix(self) -> Option<&'static str> {
        match self {
            Self::Web => None,
            Self::S3 => Some("AWS_"),
            Self::Google => Some("GOOGLE_"),
            Self::Azure => Some("AZURE_"),
        }
    }
}

impl Server {
    pub fn new(service: Service, scheme: &'static str, host: &str) -> Result<Self> {
        let is_valid = match service {
            Service::Web => reqwest::Url::parse(&format!("{scheme}://{host}/")).is_ok(),
            _ => host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)),
        };
        if !is_valid || host.is_empty() {
            return Err(Error::input(format!(
                "{host:?} names no valid server or bucket. Write https://SERVER/PATH or s3://BUCKET/PATH, and name another S3 server in AWS_ENDPOINT_URL."
            )));
        }
        let timeout = variable(TIMEOUT_VARIABLE).map_or(Ok(TIMEOUT), |text| {
            let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
            seconds.map(Duration::from_secs_f64).ok_or_else(|| {
                Error::input(format!(
                    "{TIMEOUT_VARIABLE} must be a positive number of seconds, but is {text:?}."
                ))
            })
        })?;
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let own =
            names.filter(|name| service.prefix().is_some_and(|start| name.starts_with(start)));
        let settings =
            own.filter_map(|name| Some((name.to_lowercase(), variable(&name)?))).collect();
        let certificates = variable("AWS_CA_BUNDLE").or_else(|| variable("SSL_CERT_FILE"));
        let mut server =
            Self { service, scheme, host: host.into(), timeout, certificates, settings };
        if service == Service::S3 {
            server.add_profile();
            server.check_s3()?;
        }
        Ok(server)
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    fn has_any(&self, words: &[&str]) -> bool {
        self.settings.iter().any(|(name, _)| words.iter().any(|word| name.contains(word)))
    }

    fn is_on(&self, name: &str) -> bool {
        self.setting(name).is_some_and(|value| !["0", "false"].contains(&&*value.to_lowercase()))
    }

    /// Adds what the files of the `aws` command have, and the environment lacks.
    fn add_profile(&mut self) {
        let profile = self.setting("aws_profile").unwrap_or("default").to_owned();
        let has_keys = self.has_credentials();
        for (named_by, name) in
            [("aws_shared_credentials_file", "credentials"), ("aws_config_file", "config")]
        {
            let usual = || Some(env::home_dir()?.join(".aws").join(name));
            let path = self.setting(named_by).map(PathBuf::from).or_else(usual);
            let text = path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
            let mut is_wanted = false;
            for line in text.lines().map(str::trim) {
                if let Some(section) = line.strip_prefix('[') {
                    is_wanted =
                        section.trim_end_matches(']').split_whitespace().last() == Some(&profile);
                } else if let Some((key, value)) = line.split_once('=').filter(|_| is_wanted) {
                    let key = key.trim().to_lowercase();
                    let key = match &*key {
                        "region" if self.has_any(&["region"]) => continue,
                        "region" | "endpoint_url" => format!("aws_{key}"),
                        _ if key.starts_with("aws_") && !has_keys => key,
                        _ => continue,
                    };
                    if self.setting(&key).is_none() {
                        self.settings.push((key, value.trim().into()));
                    }
                }
            }
        }
    }

    fn check_s3(&self) -> Result<()> {
        if self.has_any(&["aws_access_key_id"]) != self.has_any(&["aws_secret_access_key"]) {
            return Err(Error::input(
                "Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither.",
            ));
        }
        let is_plain = |url: reqwest::Url| url.has_host() && url.password().is_none();
        for (name, value) in &self.settings {
            let is_valid = if name.starts_with("aws_endpoint") {
                value.starts_with("http") && reqwest::Url::parse(value).is_ok_and(is_plain)
            } else if name.ends_with("region") {
                is_region(value)
            } else {
                !name.ends_with("_key_id") && !name.ends_with("_token")
                    || value.bytes().all(|byte| byte.is_ascii_graphic())
            };
            if !is_valid {
                let name = name.to_uppercase();
                return Err(Error::input(format!(
                    "{name} has an invalid value. Correct or unset it."
                )));
            }
        }
        Ok(())
    }

    fn has_credentials(&self) -> bool {
        let gcloud = || {
            let folder = env::var_os("APPDATA").map(PathBuf::from);
            let folder = folder.or_else(|| Some(env::home_dir()?.join(".config")));
            folder.is_some_and(|at| at.join("gcloud/application_default_credentials.json").exists())
        };
        match self.service {
            Service::Web => false,
            Service::S3 => self.has_any(&["access_key", "web_identity", "container_credentials"]),
            Service::Google => {
                self.has_any(&["service_account", "credentials", "token"]) || gcloud()
            }
            Service::Azure => self.has_any(&["key", "token", "secret", "sas", "_cli", "emulator"]),
        }
    }

    fn is_anonymous(&self) -> bool {
        let switches = ["no_sign_request", "skip_signature"];
        let prefix = self.service.prefix().unwrap_or_default().to_lowercase();
        switches.iter().any(|name| self.is_on(&format!("{prefix}{name}")))
    }

    pub fn first_approach(&self) -> Approach {
        Approach { is_signed: self.has_credentials() && !self.is_anonymous(), region: None }
    }

    /// Whether the role of the cloud's own machine is worth asking for. It is no use elsewhere.
    pub fn may_have_a_role(&self) -> bool {
        self.service != Service::Web
            && !self.is_anonymous()
            && !self.is_on("aws_ec2_metadata_disabled")
            && !self.has_any(&["endpoint", "base_url"])
    }

    pub fn remedy_for_denial(&self) -> String {
        let Some(prefix) = self.service.prefix() else {
            return "Check the address, and that it is public.".into();
        };
        let keys = match self.service {
            Service::Google => "GOOGLE_APPLICATION_CREDENTIALS",
            Service::Azure => "AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_KEY",
            _ => "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        };
        if self.first_approach().is_signed {
            format!(
                "Check the address and the keys, or for a public bucket set {prefix}NO_SIGN_REQUEST=1."
            )
        } else {
            format!("Check the address. A private bucket needs {keys}.")
        }
    }

    pub fn connect(&self, approach: &Approach) -> Result<Arc<dyn ObjectStore>> {
        let transport = Transport::new(self.timeout, self.certificates.as_deref())?;
        let backoff = BackoffConfig {
            init_backoff: self.timeout.min(TIMEOUT) / 100,
            max_backoff: self.timeout.min(TIMEOUT),
            base: 3.0,
        };
        let retry =
            RetryConfig { backoff, max_retries: 30, retry_timeout: PATIENCE * self.timeout };
        // The builders share these methods, and no trait.
        macro_rules! bucket {
            ($builder:expr, $more:expr) => {{
                let settings = self.settings.iter().map(|(name, value)| (&**name, &**value));
                let known = settings
                    .chain($more)
                    .filter_map(|(name, value)| Some((name.parse().ok()?, value)));
                let builder =
                    known.fold($builder, |builder, (key, value)| builder.with_config(key, value));
                let builder = builder.with_skip_signature(!approach.is_signed).with_retry(retry);
                builder.with_http_connector(transport).build().map(|store| Arc::new(store) as _)
            }};
        }
        let region = approach.region.as_deref().map(|region| ("aws_region", region));
        let built = match self.service {
            Service::Web => {
                let builder =
                    HttpBuilder::new().with_url(format!("{}://{}", self.scheme, self.host));
                let builder = builder.with_retry(retry).with_http_connector(transport);
                builder.build().map(|store| Arc::new(store) as _)
            }
            Service::S3 => bucket!(AmazonS3Builder::new().with_bucket_name(&self.host), region),
            Service::Google => {
                bucket!(GoogleCloudStorageBuilder::new().with_bucket_name(&self.host), None)
            }
            Service::Azure => {
                bucket!(MicrosoftAzureBuilder::new().with_container_name(&self.host), None)
            }
        };
        // The library's message may quote a key.
        built.map_err(|_| {
            let hint = match self.service {
                Service::Azure => " AZURE_STORAGE_ACCOUNT_NAME must name the account.",
                _ => "",
            };
            Error::input(format!(
                "The settings for {}://{} are incomplete or invalid. Check the variables that start with {}.{hint}",
                self.scheme,
                self.host,
                self.service.prefix().unwrap_or("HTTP")
            ))
        })
    }
}

pub fn is_region(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
