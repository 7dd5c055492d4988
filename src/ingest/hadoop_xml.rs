//! Hadoop's `<configuration>` files.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
struct XmlConfiguration {
    #[serde(default)]
    property: Vec<XmlProperty>,
}

#[derive(Deserialize)]
struct XmlProperty {
    name: String,
    #[serde(default)]
    value: String,
}

/// Each property's name and value, trimmed as Hadoop trims them. A later one wins.
pub(crate) fn properties(xml: &str) -> Result<BTreeMap<String, String>, quick_xml::DeError> {
    let XmlConfiguration { property } = quick_xml::de::from_str(xml)?;
    Ok(property.into_iter().map(|p| (p.name.trim().into(), p.value.trim().into())).collect())
}
