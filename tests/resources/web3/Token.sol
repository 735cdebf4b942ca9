// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

// Like some tokens in use, it reports a failed transfer by returning false.
contract Token {
    mapping(address => uint256) public balanceOf;
    uint8 public constant decimals = 6;

    constructor() { balanceOf[msg.sender] = 1000e6; }

    function transfer(address to, uint256 units) external returns (bool) {
        if (balanceOf[msg.sender] < units) return false;
        balanceOf[msg.sender] -= units;
        balanceOf[to] += units;
        return true;
    }

    function sum(uint256[] calldata numbers, bytes2 tag) external pure returns (uint256 total, bytes2) {
        for (uint256 i; i < numbers.length; i++) total += numbers[i];
        return (total, tag);
    }
}
