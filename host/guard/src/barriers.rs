//! Annotations that keep someone out, so that their object would be exposed without them.

use super::{
    Field, INGRESS, SERVICE, annotation_reader,
    annotations::{INGRESS_CONTROLLER, LOAD_BALANCER, NETWORK_PLUGIN},
    domains,
};

/// Parts of the key of a known controller's annotation.
const KNOWN_KEYS: &str = "auth oidc jwt whitelist allowlist allow-list blacklist denylist deny-list blocklist block- \
    source-range allowed- cidrs acl internal private security-group network-security waf modsecurity middleware plugins \
    policies backend-config client-ca client-cert verify-client entrypoints tls.options /policy firewall allow-rules \
    deny-rules disable-public";

/// Whole words of any other key: `author` is none.
const KEY_WORDS: &str = "auth authentication oauth oauth2 oidc whitelist allowlist firewall";

/// These ask for an address that the internet cannot reach, in a key that is switched on or in the value of one that
/// chooses an address.
const PRIVATE_WORDS: &str = "internal private intranet inner";
const ADDRESS_WORDS: &str = "type scheme pool pools group network class access visibility scope address subnet subnets";

/// Parts of the value of an annotation that holds routing rules.
const RULE_PARTS: &str = "auth oidc jwt source-ip sourceip clientip source( sourcefromlast(";

/// Starts of the directives of nginx and HAProxy.
const DIRECTIVES: &str = "deny ,allow ,auth_,satisfy ,internal ,ssl_verify_client ,limit_except ,secure_link ,return 4,\
    access_by_lua,modsecurity,http-request deny,http-request auth,http-request reject,http-request tarpit,tcp-request ";

/// Whether an annotation asks for authentication, limits the sources of traffic, or keeps an address private.
pub(super) fn is_barrier(kind: &str, object: &Field, key: &str, value: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let value = value.trim().to_ascii_lowercase();
    let reader = annotation_reader(kind, &key);
    let is_published = match kind {
        SERVICE => reader == Some(INGRESS_CONTROLLER) || object.get("spec.type").text() == Some("LoadBalancer"),
        _ => kind == INGRESS || domains::is_route(kind),
    };
    if !is_published || ["", "false", "off", "none"].contains(&value.as_str()) {
        return false;
    }
    let name = key.find('/').map_or(key.as_str(), |slash| &key[slash..]);
    let chooses_private = has_word(name, ADDRESS_WORDS) && has_word(&value, PRIVATE_WORDS);
    match reader {
        Some(INGRESS_CONTROLLER) if name.contains("snippet") || name.contains("config-") => has_directive(&value),
        Some(INGRESS_CONTROLLER) if has_word(name, "filter predicate routes conditions") => {
            has_part(&value, RULE_PARTS)
        }
        Some(INGRESS_CONTROLLER | LOAD_BALANCER | NETWORK_PLUGIN) => has_part(name, KNOWN_KEYS) || chooses_private,
        Some(_) => false,
        None => {
            let is_on = ["true", "yes", "on", "1", "enabled"].contains(&value.as_str());
            let is_private = has_word(name, PRIVATE_WORDS) && (is_on || has_word(name, "balancer lb"));
            has_word(name, KEY_WORDS) || name.contains("source-range") || is_private || chooses_private
        }
    }
}

fn has_part(text: &str, parts: &str) -> bool {
    parts.split(' ').any(|part| text.contains(part))
}

fn has_word(text: &str, words: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| words.split(' ').any(|listed| listed == word))
}

fn has_directive(snippet: &str) -> bool {
    snippet.split([';', '{', '}', '\n']).any(|directive| {
        let spaced: String = directive.split_whitespace().flat_map(|word| [word, " "]).collect();
        DIRECTIVES.split(',').any(|start| spaced.starts_with(start))
    })
}
