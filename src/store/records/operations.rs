//! Records of tokens' roles, and of the streams that commands print to.

use serde::{Deserialize, Serialize};

use super::stored_as;
use crate::model::{Role, Stream};

stored_as! {
    Role => RoleRecord,
    Stream => StreamRecord,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Role", rename_all = "snake_case")]
enum RoleRecord {
    Read,
    Write,
    Agent,
    Admin,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stream", rename_all = "snake_case")]
enum StreamRecord {
    Stdout,
    Stderr,
}
