//! Reads the Secret that holds the login to a database. No error here holds any of a Secret's data.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use tokio::time::timeout;

use crate::cluster::ApiServer;
use crate::model::NoAnswer;

/// How long the API server may take to return the Secret. It usually needs milliseconds.
const SECRET_DEADLINE: Duration = Duration::from_secs(5);

/// Reads the Secrets of one namespace. We may read only those that the namespace has granted to us by name.
pub(super) struct SecretReader<'a> {
    pub api: &'a ApiServer,
    /// The name of our ServiceAccount, for the message that says how to grant a Secret.
    pub service_account: &'a str,
    /// The database's namespace.
    pub namespace: &'a str,
}

pub(super) struct SecretFault {
    /// Says whether the fault may pass by itself.
    pub kind: NoAnswer,
    /// For the owner of the database.
    pub sentence: String,
}

impl SecretFault {
    pub fn unusable(sentence: String) -> Self {
        Self { kind: NoAnswer::SecretUnusable, sentence }
    }
}

/// It has no `Debug`, so that a password cannot reach a log.
pub(super) struct SecretData(BTreeMap<String, ByteString>);

impl SecretReader<'_> {
    pub async fn read(&self, name: &str) -> Result<SecretData, SecretFault> {
        match timeout(SECRET_DEADLINE, self.api.secret(self.namespace, name)).await {
            Ok(Ok(secret)) => Ok(SecretData(secret.data.unwrap_or_default())),
            Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
                Err(SecretFault::unusable(self.how_to_grant(name)))
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => {
                Err(SecretFault::unusable(format!("Secret {name} does not exist")))
            }
            _ => {
                Err(SecretFault { kind: NoAnswer::SecretUnreadable, sentence: format!("Secret {name} cannot be read") })
            }
        }
    }

    fn how_to_grant(&self, name: &str) -> String {
        let namespace = self.namespace;
        let role = format!("shardspread-reads-{name}");
        let our_account = format!("{}:{}", self.api.namespace, self.service_account);
        format!(
            "Secret {name} may not be read. Grant it with this Role and RoleBinding: \
             kubectl -n {namespace} create role {role} --verb=get --resource=secrets --resource-name={name} && \
             kubectl -n {namespace} create rolebinding {role} --role={role} --serviceaccount={our_account}"
        )
    }
}

impl SecretData {
    pub fn bytes(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(|bytes| bytes.0.as_slice())
    }

    /// The value without a final newline. `echo` adds one, and the servers' start scripts drop it.
    pub fn line(&self, key: &str) -> Option<String> {
        let text = String::from_utf8_lossy(self.bytes(key)?);
        Some(text.trim_end_matches(['\r', '\n']).to_owned())
    }
}
