package config

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func withUpstream(text string) string {
	return strings.Replace(sample, `address = "10.0.0.9:7400"`, text, 1)
}

func TestAURLSelectsTheConnector(t *testing.T) {
	dir := t.TempDir()
	cfg, err := load(t, dir, withUpstream(`url = "HTTPS://pay.example.com/v1?key=secret"
		[connector]
		ca = "ca.pem"
		request_headers = ["x-merchant", "accept"]`))
	if err != nil {
		t.Fatal(err)
	}
	if u := cfg.Upstream; !u.IsHTTP() || u.String() != "https://pay.example.com/v1" {
		t.Errorf("the upstream is %v", u)
	}
	c := cfg.Connector
	if c.Timeout != 10*time.Second || c.RetryFor != time.Minute || c.CA != dir+"/ca.pem" ||
		!slices.Equal(c.RequestHeaders, []string{"X-Merchant", "Accept"}) || c.Deduplicates || slices.Contains(c.RetryStatuses, 409) {
		t.Errorf("the connector is %+v", c)
	}
	cfg, err = load(t, dir, withUpstream("url = \"tcp://switch:5000\"\n[connector]\ndeduplicates = true"))
	if err != nil || cfg.Upstream.IsHTTP() || !cfg.Connector.Deduplicates {
		t.Errorf("a URL for a user's own connector gives %v, %v", cfg, err)
	}
}

func TestTheFileChoosesTheStatusesToRetry(t *testing.T) {
	for text, want := range map[string]int{"": 5, "deduplicates = true": 103, "retry_statuses = []": 0, `retry_statuses = [425, "5xx"]`: 101} {
		cfg, err := load(t, t.TempDir(), withUpstream("url = \"https://h\"\n[connector]\n"+text))
		if err != nil {
			t.Fatal(err)
		}
		if got := cfg.Connector.RetryStatuses; len(got) != want {
			t.Errorf("with %q: got %v, want %d statuses", text, got, want)
		}
	}
}

func TestEachConnectorFaultNamesItsKeyAndCure(t *testing.T) {
	const table = "url = \"https://h\"\n[connector]\n"
	for _, c := range []struct{ text, key, cure string }{
		{`address = "https://h"`, "upstream.address", "upstream.url"},
		{"url = \"https://h\"\naddress = \"10.0.0.9:7400\"", "upstream.url", "keep one"},
		{`url = "pay.example.com"`, "upstream.url", "https://"},
		{`url = "https://h/#secret"`, "upstream.url", "no space or #"},
		{`url = "https://h:99999"`, "upstream.url", "65535"},
		{`url = "https://me:secret@h"`, "upstream.url", "authorization_file"},
		{"url = \"http://h\"\n[connector]\nca = \"ca.pem\"", "upstream.url", "use https"},
		{"address = \"10.0.0.9:7400\"\n[connector]\ntimeout = \"1s\"", "connector", "remove the table"},
		{"url = \"tcp://h:1\"\n[connector]\ntimeout = \"1s\"", "connector", "only deduplicates"},
		{table + `deduplicates = "yes"`, "connector.deduplicates", "true or false"},
		{table + `retry_statuses = [200]`, "connector.retry_statuses", "400 to 599"},
		{table + "timeout = 5", "connector.timeout", "unit"},
		{table + `timeout = "0s"`, "connector.timeout", `"10s"`},
		{table + `retry_for = "1s"`, "connector.retry_for", "at least"},
		{table + `certificate = "c.pem"`, "connector.certificate", "set both"},
		{table + `request_headers = ["X-*"]`, "connector.request_headers", "whole names"},
		{table + `response_headers = ["understudy-outcome"]`, "connector.response_headers", "remove it"},
		{table + `retries = 3`, "connector.retries: unknown key", "retry_for"},
	} {
		_, err := load(t, t.TempDir(), withUpstream(c.text))
		if err == nil {
			t.Errorf("with %q: no fault", c.text)
			continue
		}
		if got := err.Error(); !strings.Contains(got, c.key) || !strings.Contains(got, c.cure) || strings.Contains(got, "\n") || strings.Contains(got, "secret") {
			t.Errorf("with %q: got %v, want one fault with %q and %q", c.text, err, c.key, c.cure)
		}
	}
}
