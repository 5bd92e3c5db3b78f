# A web server that tells who it believes it is. On the host its pods have other names, and it never finds out.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
data:
  greeting: Hello from a cluster without machines
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c]
          args:
            - echo "$GREETING. I am $POD in $NAMESPACE." | tee /tmp/index.html; exec httpd -f -p 8080 -h /tmp
          env:
            - {name: GREETING, valueFrom: {configMapKeyRef: {name: hello, key: greeting}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector: {app: hello}
  ports: [{port: 80, targetPort: 8080}]
