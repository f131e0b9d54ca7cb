use serde_json::{Value, json};

use super::*;
use crate::json::random;

const GROUP: &str = "https://management.azure.com/subscriptions/s/resourceGroups/g/providers";
const PLANT: &str = "PLANTED0123456789planted";

fn raw(method: &str, path: &str, request: &Value, response: &Value) -> RawExchange {
    let mut raw =
        RawExchange { method: method.into(), status: Some(200), ..RawExchange::default() };
    raw.url = format!("{GROUP}/{path}");
    raw.request.body = request.to_string().into();
    raw.response.body = response.to_string().into();
    raw
}

fn stored(raw: RawExchange) -> String {
    serde_json::to_string(&*Redactor::new(SecretKey::new(b"k")).exchange(raw)).unwrap()
}

#[test]
fn secrets_of_unknown_types_are_found_by_name_place_and_shape() {
    let bodies = [
        json!({"administratorLoginPassword": PLANT, "primary_key": PLANT, "key1": {"x": 1}, "sasToken": PLANT}),
        json!({"tags": {"DB-PASSWORD": PLANT}, "properties": {"value": PLANT}}),
        json!({"settings": [{"name": "clientSecret", "value": PLANT}], "auth": {"key": PLANT}}),
        json!({"properties": {"parameters": {"anything": {"value": PLANT}}, "outputs": {"o": {"value": [PLANT]}}}}),
        json!({"protectedSettings": {"script": PLANT}, "env": [{"name": "X", "value": PLANT}]}),
        json!({"a": format!("DefaultEndpointsProtocol=https;AccountName=n;AccountKey={PLANT};Suffix=x")}),
        json!({"a": format!("Server=s;User ID=u;Password='{PLANT} x';")}),
        json!({"a": [format!("https://n.blob.core.windows.net/c?sv=2020&sig={PLANT}&se=1")]}),
        json!({"httpProxy": format!("http://user:p@{PLANT}@proxy:3128/")}),
        json!({"a": format!("-----BEGIN RSA PRIVATE {}-----\n{PLANT}", "KEY")}),
        json!({"a": format!("eyJhbGciOiJSUzI1.eyJhdWQiOiJodHRw.{PLANT}")}),
        json!({"a": format!("abc8Q~{PLANT}0123456789"), "b": format!("{{\"password\": \"{PLANT}\"}}")}),
        json!({"a": format!("{PLANT}{}==", "A".repeat(62))}),
    ];
    for body in bodies {
        let line = stored(raw("PUT", "Some.Provider/things/t", &body, &body));
        assert!(!line.contains(PLANT), "{line}");
    }
}

#[test]
fn settings_that_only_sound_secret_are_kept() {
    let body = json!({"properties": {
        "addonProfiles": {"azureKeyvaultSecretsProvider": {"config": {"enableSecretRotation": "true"}}},
        "secretName": "db", "keyData": "ssh-rsa AAAA", "allowSharedKey": false, "adminPassword": "",
        "nodeTaints": ["key=value:NoSchedule"], "ipRules": [{"value": "192.0.2.1"}],
        "httpProxy": "http://proxy:3128/", "permissions": {"secrets": ["Get", "List"]},
    }});
    assert!(
        stored(raw("PUT", "Some.Provider/things/t", &body, &json!({}))).contains(&body.to_string())
    );
}

#[test]
fn a_public_key_stays_whole_though_it_ends_like_a_storage_key() {
    let public = format!("ssh-rsa AAAA{}== build", "B".repeat(200));
    let body = json!({"keyData": format!("{public} {PLANT}{}==", "A".repeat(62))});
    let line = stored(raw("PUT", "Some.Provider/things/t", &body, &json!({})));
    assert!(line.contains(&public) && !line.contains(PLANT), "{line}");
}

#[test]
fn parameters_are_kept_only_where_they_are_known_to_be_settings() {
    let is_kept = |path, properties: Value| {
        stored(raw("PUT", path, &json!({"properties": properties}), &json!({}))).contains(PLANT)
    };
    let nested = |parameters: Value| json!({"trigger": {"parameters": parameters}});
    let task = "Microsoft.Storage/storageAccounts/a/storageTaskAssignments/t";
    assert!(is_kept(task, nested(json!({"intervalUnit": PLANT}))));
    let named = json!({"parameters": {"effect": {"value": PLANT}}});
    assert!(is_kept("Microsoft.Authorization/policyAssignments/p", named.clone()));

    assert!(!is_kept(task, nested(json!({"password": PLANT}))));
    assert!(!is_kept(task, nested(json!({"x": {"value": PLANT}}))));
    assert!(!is_kept(task, json!({"parameters": {"x": PLANT}})));
    assert!(!is_kept("Microsoft.Resources/deployments/d", named));
    for other in ["Microsoft.Logic/workflows/w", "Some.Provider/things/t"] {
        assert!(!is_kept(other, nested(json!({"x": PLANT}))), "{other}");
    }
}

#[test]
fn an_action_keeps_only_its_structure_even_when_its_result_is_polled_for() {
    let mut redactor = Redactor::new(SecretKey::new(b"k"));
    let result = json!({"things": [{"name": "first", "blob": PLANT}]});
    let mut action =
        raw("POST", "Some.Provider/things/t/listThings", &json!({"x": PLANT}), &result);
    action.response.add_header("Location", &format!("{GROUP}/Some.Provider/results/1?s={PLANT}"));
    for raw in
        [action, raw("GET", &format!("Some.Provider/results/1?h={PLANT}"), &json!({}), &result)]
    {
        let line = serde_json::to_string(&*redactor.exchange(raw)).unwrap();
        assert!(!line.contains(PLANT) && line.contains("first"), "{line}");
    }
}

#[test]
fn an_error_that_quotes_a_secret_loses_only_the_secret() {
    let error = json!({"error": {"message": format!("The value {PLANT} is too weak.")}});
    let line =
        stored(raw("PUT", "Some.Provider/things/t", &json!({"adminPassword": PLANT}), &error));
    assert!(!line.contains(PLANT) && line.contains("is too weak"), "{line}");
}

#[test]
fn a_changed_secret_shows_only_under_one_key() {
    let (ours, theirs) = (SecretKey::new(b"ours"), SecretKey::new(b"theirs"));
    assert_eq!(ours.marker("a"), ours.marker("a"));
    assert_ne!(ours.marker("a"), ours.marker("b"));
    assert!(comparable(&ours.marker("a"), &ours.marker("b")));
    assert!(!comparable(&ours.marker("a"), &theirs.marker("a")));
}

#[test]
fn redacting_twice_changes_nothing_even_under_another_key() {
    let pieces = [
        "password=",
        "token: ",
        "sig=",
        "?",
        "&",
        ";",
        "\"",
        "'",
        "://",
        ":",
        "@",
        " ",
        "=",
        "==",
        "é",
        "Bearer ",
        "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFG",
        "s=",
        "secret\":",
        "{",
        "}",
        "8Q~",
    ];
    for seed in 0..5000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let body = json!([random::value(rng, 3), random::text(rng, &pieces, 10)]);
        let method = ["PUT", "POST"][rng.usize(..2)];
        let mut exchange = raw(method, &random::text(rng, &pieces, 8), &body, &body);
        exchange.request.add_header("user-agent", &random::text(rng, &pieces, 8));
        let once = Redactor::new(SecretKey::new(b"one")).exchange(exchange).into_entry();
        let twice = Redactor::new(SecretKey::new(b"two")).entry(once.clone()).into_entry();
        assert_eq!(once, twice, "seed {seed}");
    }
}

#[test]
fn a_query_is_still_masked_when_a_secret_before_it_holds_a_question_mark() {
    let line = stored(raw("GET", &format!("Password=a?b=1&c?s={PLANT}"), &json!({}), &json!({})));
    assert!(!line.contains(PLANT), "{line}");
}
