//! Public addresses and webhook URLs. Only text is judged here; nothing connects.

use agentwicket_core::is_public_address;
use serde_json::{Value, json};

use crate::host;

#[track_caller]
fn assert_webhooks(settings: Value, allowed: &str, refused: &str) {
    let mut host = host("none", settings);
    for (urls, reason) in [(allowed, Value::Null), (refused, "webhook_not_allowed".into())] {
        for url in urls.split_whitespace() {
            let call = json!({"rpc": ["CreateTaskPushNotificationConfig", {"taskId": "t1", "url": url}]});
            assert_eq!(host.inspect(&call)["reason"], reason, "{url}");
        }
    }
}

fn only(pattern: &str) -> Value {
    json!({"webhook_allowlist": [pattern], "public_webhooks": false})
}

#[test]
fn special_ranges_end_where_the_registries_say() {
    let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255
        169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0
        223.255.255.255 2001:200:: 2001:db9:: 2606:4700::1 ::ffff:11.0.0.0 64:ff9b::11.0.0.0";
    let special = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 169.254.0.0
        169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.1 192.0.2.1 192.168.0.0 198.18.0.0 198.19.255.255
        198.51.100.1 203.0.113.1 224.0.0.0 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1
        64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:a00:1:: 3fff::1 fc00::1 fdff::1 fe80::1 fec0::1 ff02::1";
    for (addresses, expected) in [(public, true), (special, false)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public_address(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn by_default_a_webhook_is_public_https() {
    let allowed =
        "https://hooks.example.com HTTPS://Hooks.Example.COM.:8443/a?b=c#d https://11.0.0.1/ https://[2606:4700::1]/
        https://xn--bcher-kva.example.com/é https://10.0.0.1.example.com/";
    let refused = r"http://hooks.example.com/ ftp://hooks.example.com/ //hooks.example.com/ https:hooks.example.com https:///x
        https://localhost/ https://LOCALHOST./ https://a.localhost/ https://agent/ https://a.internal/ https://a.ns.svc/
        https://127.0.0.1/ https://127.0.0.1./ https://127.1/ https://0x7f.0.0.0x1/ https://0177.0.0.1/ https://2130706433/
        https://[::1]/ https://[::ffff:10.0.0.1]/ https://[fe80::1%25eth0]/ https://%6cocalhost/ https://①⓪.0.0.1/
        https://a.ｌｏｃａｌ/ https://hooks.example.com@10.0.0.1/ https://10.0.0.1\@hooks.example.com/
        https://10.0.0.1#.example.com/ https://10.0.0.1;.example.com/ https://hooks.example.com:99999/";
    assert_webhooks(json!({}), allowed, refused);
}

#[test]
fn a_wildcard_stays_in_its_part_of_the_url() {
    let refused = "https://a.hooks.internal/a2a/x http://a.hooks.internal:81/a2a/x http://a.hooks.internal/other
        http://a.hooks.internal.example.com/a2a/x http://other/.hooks.internal/a2a/x http://other?.hooks.internal/a2a/x
        http://a.hooks.internal@other/a2a/x http://a.hooks.internal/a2a/../admin http://a.hooks.internal/a2a/%2E%2e/admin";
    let allowed = "http://a.hooks.internal/a2a/x HTTP://A.B.Hooks.Internal:80/a2a/x/y?z";
    assert_webhooks(only("http://*.hooks.internal/a2a/*"), allowed, refused);
    assert_webhooks(only("http://10.0.*:*"), "http://10.0.3.4:81/x", "http://10.0.example.com/ http://10.1.0.1/");
    assert_webhooks(only("http://[fd00::*]:81/*"), "http://[fd00::1]:81/", "http://[fd01::1]:81/ http://[fd00::1]/");
}

#[test]
fn a_wildcard_matches_no_host_that_readers_split_differently() {
    let refused =
        "http://10.0.0.1;.hooks.internal/ http://10.0.0.1%2f.hooks.internal/ http://10.0.0.1／.hooks.internal/";
    assert_webhooks(only("http://*.hooks.internal"), "http://a-1.hooks.internal/", refused);
}

#[test]
fn a_set_may_start_or_end_a_host() {
    assert_webhooks(only("http://[ab].hook[12]/*"), "http://a.hook2/x", "http://c.hook2/x http://a.hook3/x");
}
