apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - shardspread.yaml
images:
  # Name the image that you pushed.
  - name: shardspread
    newName: shardspread
