#!/bin/sh
# Answers one HTTP request on standard input, as an admission webhook or as an aggregated API server.

read -r method path _
length=0
while read -r name value && [ -n "$value" ]; do
  if [ "$name" = Content-Length: ]; then length=$(echo "$value" | tr -d '\r'); fi
done

status='200 OK'
case "$method ${path%%\?*}" in
  POST*)
    uid=$(head -c "$length" | sed 's/.*"request":{"uid":"\([^"]*\)".*/\1/')
    body='{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
      "response": {"uid": "'$uid'", "allowed": false, "status": {"message": "the operator says no"}}}'
    ;;
  */v1)
    body='{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": "things.example.com/v1",
      "resources": [{"name": "things", "singularName": "thing", "kind": "Thing", "namespaced": false, "verbs": ["list"]}]}'
    ;;
  */things) body='{"apiVersion": "things.example.com/v1", "kind": "ThingList", "items": [{"metadata": {"name": "from-the-pod"}}]}' ;;
  *) status='404 Not Found' body='{}' ;;
esac
printf 'HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %s\r\n\r\n%s' \
  "$status" "${#body}" "$body"
