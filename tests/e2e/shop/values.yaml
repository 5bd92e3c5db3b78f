image: localhost/busybox:lab
# Each member of the StatefulSet appends this to a file on its claim.
round: 1
