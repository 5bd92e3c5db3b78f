name: containers of every sort pull through the mirror
policy: builtin:registry-mirror
settings: {mirrors: {docker.io: mirror.example.com/hub}}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
    initContainers: [{name: first, image: shop/setup}, {name: other, image: a.example/b}]
expect:
  changes:
    spec.containers[main].image: "mirror.example.com/hub/library/nginx"
    spec.initContainers[first].image: "mirror.example.com/hub/shop/setup"
