use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::*;
use crate::arm::Profile;
use crate::json::{Step, random};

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
    let ours = SecretKey::new(b"ours");
    let theirs = SecretKey::new(b"theirs");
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
        "<pwd>",
        "</pwd>",
        "--token ",
        "-p",
        "\\",
        "\n",
        "/",
        "name=",
        "value=",
    ];
    for seed in 0..5000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let [text, key, secret] = [10, 4, 4].map(|most| random::text(rng, &pieces, most));
        let body = json!([random::value(rng, 3), text, {key: 1, "secret": secret}, {"key": text}]);
        let method = ["PUT", "POST"][rng.usize(..2)];
        let mut exchange = raw(method, &random::text(rng, &pieces, 8), &body, &body);
        exchange.request.add_header("user-agent", &random::text(rng, &pieces, 8));
        exchange.status = Some([200, 400][rng.usize(..2)]);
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

fn assert_hidden(path: &str, body: &Value) {
    let line = stored(raw("PUT", path, body, body));
    assert!(!line.contains(PLANT) && line.contains("redacted:"), "{line}");
}

#[test]
fn every_marked_field_is_hidden_wherever_its_resource_stands() {
    let mut fields = 0;
    for (kind, path) in Profile::secrets().filter(|(kind, _)| *kind != "*") {
        let document = |spell: fn(&str) -> String| {
            path.0.iter().rev().fold(json!(PLANT), |inner, step| match step {
                Step::Key(key) => json!({spell(key): inner}),
                _ => json!([inner]),
            })
        };
        let (provider, types) = kind.split_once('/').unwrap();
        let own = format!("{provider}/{}/n", types.replace('/', "/n/"));
        let list = own.strip_suffix("/n").unwrap();
        let body = document(str::to_owned);
        let mut typed = body.clone();
        typed["type"] = kind.into();
        assert_hidden(&own.to_uppercase(), &document(str::to_uppercase));
        assert_hidden(list, &json!({"value": [body]}));
        assert_hidden("Some.Provider/things/t", &json!({"properties": {"resources": [typed]}}));
        if let Some((parent, children)) = list.rsplit_once('/').filter(|_| types.contains('/')) {
            let flat = body.get("properties").unwrap_or(&body);
            assert_hidden(parent, &json!({"properties": {children: [body, flat]}}));
        }
        fields += 1;
    }
    assert!(fields > 500);
}

#[test]
fn a_field_that_one_provider_marks_is_kept_in_anothers_document() {
    let body = json!({"properties": {"httpProxyConfig": {"httpProxy": PLANT}}});
    assert_hidden("Microsoft.AzureStackHCI/virtualMachineInstances/default", &body);
    let cluster = "Microsoft.ContainerService/managedClusters/c";
    assert!(stored(raw("PUT", cluster, &body, &json!({}))).contains(PLANT));
}

#[test]
fn the_url_says_that_a_resource_is_a_secret() {
    let under = |properties: Value| json!({"properties": properties});
    for (path, body) in [
        ("Microsoft.Web/sites/w/config/appsettings", under(json!({"DB": PLANT, "id": PLANT}))),
        ("Microsoft.Web/sites/w/slots/s/config/AppSettings", under(json!({"type": PLANT}))),
        ("Microsoft.Web/sites/w/config/connectionstrings", under(json!({"r": {"value": PLANT}}))),
        ("Microsoft.Web/staticSites/s/config/functionappsettings", under(json!({"A": PLANT}))),
        ("Microsoft.Web/sites/w/host/default/functionKeys/k", json!({"value": PLANT})),
        ("Microsoft.Network/connections/c/sharedkey", json!({"value": PLANT})),
        ("Microsoft.ApiManagement/service/a/certificates/c", under(json!({"data": PLANT}))),
        ("Microsoft.Automation/automationAccounts/a/variables/v", under(json!({"value": PLANT}))),
        ("Microsoft.KeyVault/vaults/v/secrets", json!({"value": [under(json!({"value": PLANT}))]})),
        ("Some.Provider/things/t/certificates", json!({"value": [{"rawData": PLANT}]})),
    ] {
        assert_hidden(path, &body);
        let carried = json!({"items": [{"url": format!("{GROUP}/{path}?a=b"), "content": body}]});
        assert_hidden("Some.Provider/things/t", &carried);
    }
    let key = under(json!({"kty": "RSA", "keyOps": ["sign"], "contentType": "text/plain"}));
    let line = stored(raw("PUT", "Microsoft.KeyVault/vaults/v/keys/k", &key, &json!({})));
    assert!(line.contains(&key.to_string()), "{line}");
}

#[test]
fn a_name_or_a_sibling_says_that_a_value_is_a_secret() {
    for body in [
        json!({"a": {"type": "SecureString", "value": PLANT}}),
        json!({"a": {"TYPE": "secureObject", "defaultValue": {"name": PLANT}}}),
        json!({"arguments": [{"name": "A", "value": PLANT, "isSecret": true}]}),
        json!({"a": [{"value": PLANT, "isEncrypted": "True"}, {"secret": true, "data": PLANT}]}),
        json!({"a": [{"headerName": "X-Api-Key", "headerValue": PLANT}]}),
        json!({"customHeaders": {"X-Mine": PLANT}, "a": {"Authorization": PLANT}}),
        json!({"pfxBlob": PLANT, "DB_PASS": PLANT, "githubPat": PLANT, "passwordBase64": PLANT}),
        json!({"privateKeyContent": PLANT, "protectedSettings": {"name": PLANT}}),
        json!({"certificates": [{"properties": {"data": PLANT}}]}),
        json!({"DB_PASSWORD_STAGING": PLANT, "parameterValues": {"name": PLANT}}),
        json!({"authentication": {"type": "Raw", "value": PLANT}}),
        json!({"args": ["--client-secret", PLANT, "-p", PLANT]}),
        json!({"tags": {format!("token={PLANT}"): "x"}}),
    ] {
        assert_hidden("Some.Provider/things/t", &body);
    }
}

#[test]
fn a_secret_is_found_by_its_shape_in_any_text() {
    for text in [
        "Server=s; User ID=u; Password = two words#;",
        "postgres://u:a/#@h/db",
        "https://#@dev.azure.com/o/r",
        "https://plain/,https://u:#@h/",
        "u:#@proxy:3128",
        "<AutoLogon><Password><Value>#</Value></Password></AutoLogon>",
        "<add key=\"DbPassword\" value=\"#\" />",
        "[{\"name\": \"apiKey\", \"value\": \"#\"}]",
        "{\\\"clientSecret\\\":\\\"#\\\"}",
        "db:\n  password: #\n",
        "export DB_PASS=# && run",
        "az login -u me -p # --tenant t",
        "tool --api-token 'a #'",
        "mysql -p# db",
        "curl -u me:# -H 'Authorization: Basic #' https://h",
        "ConvertTo-SecureString \"#\" -AsPlainText",
        "CREATE LOGIN a WITH PASSWORD = 'it''s #'",
        "https://hooks.slack.com/services/T0/B0/#",
        "glpat-#",
        "Password=two words#;Server=s",
        "Endpoint=https://h;Key=#",
        "fs.s3a.secret.key #",
        "https://h/?next=https%3A%2F%2Fa%3Fsig%3D#",
    ] {
        assert_hidden("Some.Provider/things/t", &json!({"a": text.replace('#', PLANT)}));
    }
    let pem = format!("-----BEGIN PRIVATE {}-----\n{PLANT}", "KEY");
    let pfx = [&[0x30, 0x82, 9, 9, 2, 1, 3][..], &[7; 90]].concat();
    for encoded in [pem.as_bytes(), &pfx, b"#!/bin/sh\nrun --password hunter2\n"] {
        let body = json!({"a": STANDARD.encode(encoded)});
        let line = stored(raw("PUT", "Some.Provider/things/t", &body, &json!({})));
        assert!(!line.contains(&STANDARD.encode(encoded)[8..24]), "{line}");
    }
}

#[test]
fn text_that_is_nearly_shaped_like_a_secret_is_kept() {
    let body = json!({"bypass": "AzureServices", "auth": {"mode": "Entra"}, "texts": [
        "registry:5000/app@sha256:abcdef", "app:1.2@sha256:abcdef", "mailto:team@example.org",
        "abfss://data@account.dfs.core.windows.net/", "ssh://git@github.com/o/r",
        "https://host:8443/@scope/a@b", "key1=value1:NoSchedule", "gpu-key=a:NoExecute",
        "InvalidToken: the token has expired", "mkdir -p data && docker run -p 80:80",
        "Basic authentication", "Use <password> here", "The password must be longer",
    ]});
    let line = stored(raw("PUT", "Some.Provider/things/t", &body, &json!({})));
    assert!(line.contains(&body.to_string()), "{line}");
}

/// What is kept of an exchange that fails, and that says `quote` in every place that it can.
fn refusal(redactor: &mut Redactor, sent: &Value, quote: &str) -> String {
    let said = format!("The value '{quote}' is wrong");
    let error = json!({"Message": said, "additionalInfo": [{"info": {quote: [quote]}}]});
    let mut raw = raw("PUT", "Some.Provider/things/t", sent, &error);
    raw.response.add_header("x-ms-error-code", &said);
    raw.status = Some(400);
    raw.error = Some(said.into());
    serde_json::to_string(&*redactor.exchange(raw)).unwrap()
}

#[test]
fn an_error_loses_what_it_quotes_however_that_was_hidden_and_is_spelt() {
    let odd = format!("a\"&é/{PLANT}");
    for (sent, quote) in [
        (json!({"parameters": {"a": {"value": PLANT}}}), PLANT.to_owned()),
        (json!({"appSettings": [{"name": "A", "value": PLANT}]}), PLANT.to_lowercase()),
        (json!({"note": format!("Server=s;Password={PLANT};")}), PLANT.to_owned()),
        (json!({"connectionString": format!("Server=s;Odd={PLANT};")}), PLANT.to_owned()),
        (json!({"env": [format!("login {PLANT} now")]}), PLANT.to_owned()),
        (json!({"password": odd}), format!("a\\\"\\u0026\\u00e9\\/{PLANT}")),
        (json!({"password": odd}), format!("a%22%26%C3%A9%2F{PLANT}")),
        (json!({"password": odd}), format!("a&quot;&amp;é/{PLANT}")),
        (json!({"password": PLANT.repeat(9)}), PLANT.repeat(4) + "..."),
    ] {
        let line = refusal(&mut Redactor::new(SecretKey::new(b"k")), &sent, &quote);
        assert!(!line.to_lowercase().contains("planted"), "{line}");
        assert!(!line.contains("'a") && line.matches("is wrong").count() == 3, "{line}");
    }
}

#[test]
fn a_flood_of_hidden_values_neither_buries_a_secret_nor_garbles_an_error() {
    let mut redactor = Redactor::new(SecretKey::new(b"k"));
    let sent = json!({"password": PLANT, "parameters": {"a": {"value": "in-doubt-4711"}}});
    redactor.exchange(raw("PUT", "Some.Provider/things/t", &sent, &json!({})));
    let azures = ["OperationNotAllowed", "another operation", "westeurope", "vmSize", "progress"];
    for round in 0..100 {
        let values = |count| Vec::from_iter((0..count).map(|at| format!("value-{round}-{at}")));
        let sent = json!([values(100), azures]);
        let answer = json!(values(500));
        redactor.exchange(raw("POST", "Some.Provider/things/t/act", &sent, &answer));
    }
    let message = "Cannot set vmSize in westeurope: another operation is in progress";
    let failed = json!({"status": "Failed", "error": {"code": azures[0], "message": message},
        "properties": {"input": [PLANT, "in-doubt-4711"]}});
    let poll = redactor.exchange(raw("GET", "Some.Provider/operations/1", &json!({}), &failed));
    let line = serde_json::to_string(&*poll).unwrap();
    assert!(line.contains(&failed["error"].to_string()), "{line}");
    assert!(!line.contains(PLANT) && !line.contains("4711"), "{line}");
}

#[cfg(unix)]
#[test]
fn a_long_text_takes_time_in_proportion_to_its_length() {
    use rustix::time::{ClockId, clock_gettime};
    // This clock stands still while other tests have the processor.
    let now = || std::time::Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let time = |piece: &str, count| {
        let body = json!({"secret": piece.repeat(99), "message": piece.repeat(count)});
        let start = now();
        stored(raw("PUT", "Some.Provider/things/t", &body, &body));
        now() - start
    };
    for piece in ["<pwd>", "pwd={", "pwd: a ", "a://b/", "u:p@h", "-p ", "a", "%25", "name=\""] {
        // The first use compiles the patterns.
        time(piece, 1);
        let [short, long] = [500, 16_000].map(|count| time(piece, count));
        // It is 32 times as long, which would take 1,024 times the time if that grew with the square.
        assert!(long < short * 200, "{piece}: {short:?}, {long:?}");
    }
}

#[test]
fn a_run_is_kept_only_if_it_is_an_id() {
    let kept = |run: &str| {
        let entry = Entry { run: Some(run.into()), ..Entry::default() };
        Redactor::new(SecretKey::new(b"k")).entry(entry).run.is_some()
    };
    assert!(kept("0123456789ab") && !kept("hunter2hunte") && !kept(PLANT));
}

#[test]
fn what_was_harmless_in_one_place_is_searched_again_in_another() {
    let is_kept = |path, body: Value| stored(raw("PUT", path, &body, &json!({}))).contains(PLANT);
    let named = json!({"properties": {"parameters": {"effect": {"value": PLANT}}}});
    for _ in 0..2 {
        assert!(is_kept("Microsoft.Authorization/policyAssignments/p", named.clone()));
        assert!(!is_kept("Microsoft.Authorization/other/p", named.clone()));
        assert!(is_kept("A.B/things/t", json!({"notes": {"x": PLANT}})));
        assert!(!is_kept("A.B/things/t", json!({"env": {"x": PLANT}})));
    }
}
