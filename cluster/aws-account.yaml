AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  What cluster.yaml needs in an AWS account: instance profiles for the head and the workers, and a
  security group. The bucket is no part of the stack, so deleting the stack keeps the results.

Parameters:
  Bucket:
    Type: String
    Description: An existing bucket.
    AllowedPattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
    ConstraintDescription: must be a bucket's name, without s3:// or a path
  Prefix:
    Type: String
    Description: The one folder of the bucket that nodes may use, for inputs and for results.
    AllowedPattern: "[^/*?$]+(/[^/*?$]+)*"
    ConstraintDescription: must be a folder such as compalign, with no wildcard and no slash at either end
  SshRange:
    Type: String
    Description: The IPv4 addresses that may log in over SSH.
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/([89]|[12]\d|3[0-2])'
    ConstraintDescription: must be a range such as 203.0.113.7/32, and no wider than /8
  ClusterName:
    Type: String
    Description: The cluster_name in cluster.yaml. The profiles are named NAME-head and NAME-worker.
    Default: compalign
  VpcId:
    Type: String
    Description: A VPC with public subnets. Empty means the region's default VPC.
    Default: ""

Conditions:
  UseDefaultVpc:
    Fn::Equals: [{Ref: VpcId}, ""]

Resources:
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH from one range, and all traffic between the nodes of the cluster
      VpcId:
        Fn::If: [UseDefaultVpc, {Ref: AWS::NoValue}, {Ref: VpcId}]
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshRange}}

  TrafficBetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {Fn::GetAtt: [SecurityGroup, GroupId]}
      SourceSecurityGroupId: {Fn::GetAtt: [SecurityGroup, GroupId]}
      IpProtocol: "-1"

  StoragePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read and write one folder of one bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: UseObjects
            Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource:
              Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}/${Prefix}/*
          - Sid: ListObjects
            Effect: Allow
            Action: [s3:ListBucket]
            Resource:
              Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}
            Condition:
              StringLike:
                s3:prefix:
                  Fn::Sub: ${Prefix}/*

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [{Ref: StoragePolicy}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [{Ref: StoragePolicy}]
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Describe  # EC2 cannot limit these to a resource.
                Effect: Allow
                Action:
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSubnets
                Resource: "*"
              - Sid: StartOnlyTaggedMachines
                Effect: Allow
                Action: [ec2:RunInstances]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals:
                    aws:RequestTag/ray-cluster-name: {Ref: ClusterName}
              - Sid: UseThePartsOfAMachine
                Effect: Allow
                Action: [ec2:RunInstances]
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
                  - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/*
                  - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
                  - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
                  - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/*
                  - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
                  - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${SecurityGroup.GroupId}
              - Sid: TagAtLaunch
                Effect: Allow
                Action: [ec2:CreateTags]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals:
                    ec2:CreateAction: RunInstances
              - Sid: ManageOwnMachines
                Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/ray-cluster-name: {Ref: ClusterName}
              - Sid: GiveWorkersTheirRole
                Effect: Allow
                Action: [iam:PassRole]
                Resource: {Fn::GetAtt: [WorkerRole, Arn]}
              - Sid: LookUpTheImage
                Effect: Allow
                Action: [ssm:GetParameters]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/deeplearning/*
              - Sid: MakeTheAccountsFirstSpotRequest
                Effect: Allow
                Action: [iam:CreateServiceLinkedRole]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*
                Condition:
                  StringEquals:
                    iam:AWSServiceName: spot.amazonaws.com

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName:
        Fn::Sub: ${ClusterName}-head
      Roles: [{Ref: HeadRole}]

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName:
        Fn::Sub: ${ClusterName}-worker
      Roles: [{Ref: WorkerRole}]

Outputs:
  SecurityGroupId:
    Description: The value for `group` at the top of cluster.yaml.
    Value: {Fn::GetAtt: [SecurityGroup, GroupId]}
